//! How cubes hand totals to each other within one launch.
//!
//! Totals form a tree whose radix is the team's number of levels. Tier 0 has each leg's total, and
//! the last leg under any higher node posts that node too. A leg's prefix is then the earlier
//! siblings of each of its ancestors, read one for each level of the team. That grouping depends on
//! the leg's number alone, so the result never depends on timing.
//!
//! Each word carries a tag beside its payload, so no fence is needed, and no runtime is left out.

use cubecl::ir::features::AtomicUsage;
use cubecl::prelude::*;

use super::plan::{Carry, Plan};
use crate::collective::{Acc, Combiner, State, Summary, Team};
use crate::launch::{Output, accumulator, buffer};
use crate::math::is_double;
use crate::scan::Strategy;
use crate::{KernelError, Launcher, TensorHandle};

define_scalar!(pub(crate) Word);

/// The polls after which a cube stops waiting for a total and computes it itself.
const PATIENCE: u32 = 1024;
/// The tag of a posted word; the bit below it is the summary's restart flag.
const POSTED: u32 = 2;
/// The words before the tree: the ticket counter, padded so that it has a cache line to itself.
const HEADER: usize = 32;

/// The order in which cubes take legs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dealing {
    /// By position, where cubes are known to start in that order.
    InOrder,
    /// By a counter, so that every earlier leg has a cube that is already running.
    Tickets,
    Backwards,
}

/// A cleared board, on the host. It is empty unless the plan relays.
pub(crate) struct BoardBuffer {
    words: Option<TensorHandle>,
    pub word: ElemType,
    legs: usize,
    chain_words: usize,
    dealing: Dealing,
}

impl BoardBuffer {
    pub fn new<O: Combiner>(
        launcher: &Launcher,
        plan: &Plan,
        dtype: ElemType,
    ) -> Result<Self, KernelError> {
        let client = launcher.client();
        let wide = u64::elem_type_native();
        let has_wide = client
            .features()
            .atomic_type_usage(Type::atomic(wide))
            .contains(AtomicUsage::LoadStore);
        let word = if has_wide {
            wide
        } else {
            u32::elem_type_native()
        };
        let pieces = accumulator(dtype).size() * 2 / word.size();
        let team = plan.shape.team;
        let nodes = std::iter::successors(Some(plan.legs()), |&count| {
            (team.levels() > 1 && count > 0).then(|| count / team.levels())
        });
        let chain_words =
            nodes.sum::<usize>() * team.columns * plan.shape.lanes() * O::Parts::value() * pieces;

        let mut words = None;
        if plan.shape.carry == Carry::Relayed {
            // Cleared by a launch of its own, which a captured graph then repeats.
            let shape = [HEADER + plan.chains * chain_words];
            let cleared = Output::row_major(launcher, &shape, word, launcher.vector_width(word));
            cleared.clear(launcher)?;
            words = Some(cleared.finish());
        }
        let dealing = match plan.spec.strategy {
            Some(Strategy::RelayStalled) => Dealing::Backwards,
            _ if client.name() == "cuda" => Dealing::InOrder,
            _ => Dealing::Tickets,
        };
        Ok(Self {
            words,
            word,
            legs: plan.legs(),
            chain_words,
            dealing,
        })
    }

    pub fn tensor(&self) -> Option<&TensorHandle> {
        self.words.as_ref()
    }

    pub fn arg(&self) -> ComptimeOptionArgs<Board> {
        let patience = if self.dealing == Dealing::Backwards {
            1
        } else {
            PATIENCE
        };
        let board = |words| {
            BoardLaunch::new(
                buffer(words),
                self.legs,
                self.chain_words,
                patience,
                self.dealing,
            )
        };
        self.words.as_ref().map(board).into()
    }
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Board {
    words: Box<[Atomic<Word>]>,
    pub legs: usize,
    chain_words: usize,
    patience: u32,
    #[cube(comptime)]
    dealing: Dealing,
}

#[cube]
impl Board {
    /// Which of `jobs` is this cube's. Spare cubes get a number past the last.
    pub fn deal(&self, jobs: usize) -> usize {
        match comptime!(self.dealing) {
            Dealing::InOrder => CUBE_POS,
            Dealing::Backwards => select(CUBE_POS < jobs, jobs - 1 - CUBE_POS, CUBE_POS),
            Dealing::Tickets => {
                let mut ticket = Shared::<[usize]>::new_slice(1usize);
                if UNIT_POS == 0 {
                    ticket[0] = usize::cast_from(self.words[0].fetch_add(Word::from_int(1)));
                }
                sync_cube();
                ticket[0]
            }
        }
    }

    /// Where this unit's column of `node` starts. Its words lie `team.columns` apart.
    fn place(
        &self,
        chain: usize,
        node: usize,
        #[comptime] words: usize,
        #[comptime] team: Team,
    ) -> usize {
        let column = UNIT_POS as usize % comptime!(team.columns);
        HEADER + chain * self.chain_words + node * comptime!(words * team.columns) + column
    }

    /// Posts this unit's column of `node`. Two cubes may post one node, always with the same bits.
    pub fn post<O: Combiner>(
        &self,
        chain: usize,
        node: usize,
        summary: &Summary<O>,
        #[comptime] team: Team,
    ) {
        let (parts, pieces, bits) = (O::Parts::value(), pieces(), payload_bits());
        let words = comptime!(summary.lanes * parts * pieces);
        let place = self.place(chain, node, words, team);
        let tag = Word::cast_from(POSTED | (summary.flags & 1)) << Word::cast_from(bits);
        #[unroll]
        for word in 0..words {
            let state = summary.states[comptime!(word / pieces / parts)];
            let payload = piece_of(
                state.extract(comptime!(word / pieces % parts)),
                comptime!(word % pieces),
            );
            self.words[place + comptime!(word * team.columns)]
                .store(tag | Word::cast_from(payload));
        }
    }

    /// Reads this unit's column of `node` into `summary`. Gives false if it did not come in time.
    pub fn poll<O: Combiner>(
        &self,
        chain: usize,
        node: usize,
        summary: &mut Summary<O>,
        #[comptime] team: Team,
    ) -> bool {
        let (parts, pieces, bits) = (O::Parts::value(), pieces(), payload_bits());
        let words = comptime!(summary.lanes * parts * pieces);
        let place = self.place(chain, node, words, team);
        let mut payloads = Array::<u32>::new(words);
        let mut tags = 0u32;
        let mut polls = 0u32;
        // The loads stand only here: the compiler would merge a second site with them.
        while (tags < POSTED) & (polls < self.patience) {
            tags = POSTED | 1;
            #[unroll]
            for word in 0..words {
                let read = self.words[place + comptime!(word * team.columns)].load();
                payloads[word] = u32::cast_from(read) & comptime!(u32::MAX >> (32 - bits));
                tags &= u32::cast_from(read >> Word::cast_from(bits));
            }
            polls += 1;
        }
        #[unroll]
        for lane in 0..comptime!(summary.lanes) {
            let mut state = State::<O::Parts>::empty();
            #[unroll]
            for part in 0..parts {
                state.insert(
                    part,
                    assemble(&payloads, comptime!((lane * parts + part) * pieces)),
                );
            }
            summary.states[lane] = state;
        }
        summary.flags = tags & 1;
        tags >= POSTED
    }
}

/// Half of each word is payload.
#[cube]
fn payload_bits() -> comptime_type!(u32) {
    let word = elem_type_of::<Word>();
    comptime!(word.size() as u32 * 4)
}

/// The words that one number takes.
#[cube]
fn pieces() -> comptime_type!(usize) {
    let (number, bits) = (elem_type_of::<Acc>(), payload_bits());
    comptime!(number.size() * 8 / bits as usize)
}

#[cube]
fn piece_of(number: Acc, #[comptime] piece: usize) -> u32 {
    let bits = payload_bits();
    let shift = comptime!(piece as u32 * bits);
    let shifted = if is_double::<Acc>() {
        u32::cast_from(u64::reinterpret(number) >> comptime!(u64::from(shift)))
    } else {
        u32::reinterpret(number) >> shift
    };
    shifted & comptime!(u32::MAX >> (32 - bits))
}

#[cube]
fn assemble(payloads: &Array<u32>, #[comptime] first: usize) -> Acc {
    let bits = payload_bits();
    if is_double::<Acc>() {
        let mut number = 0u64;
        #[unroll]
        for piece in 0..pieces() {
            number |= u64::cast_from(payloads[first + piece])
                << comptime!(piece as u64 * u64::from(bits));
        }
        Acc::reinterpret(number)
    } else {
        let mut number = 0u32;
        #[unroll]
        for piece in 0..pieces() {
            number |= payloads[first + piece] << comptime!(piece as u32 * bits);
        }
        Acc::reinterpret(number)
    }
}
