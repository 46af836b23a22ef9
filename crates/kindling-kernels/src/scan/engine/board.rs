//! How cubes hand totals to each other within one launch.
//!
//! Each leg posts its own total, and later its prefix: everything up to its end. A leg's entry is
//! the prefix of the leg one *window* back, then the totals of those between, read one for each
//! level of the team. The window never moves to suit what has been posted, so the result never
//! depends on timing.
//!
//! Each word carries a tag beside its payload, so no fence is needed, and no runtime is left out.

use cubecl::ir::features::AtomicUsage;
use cubecl::prelude::*;

use super::plan::{Carry, Plan};
use super::tiling::LINE_BYTES;
use crate::collective::{Acc, Combiner, State, Summary, Team};
use crate::launch::{Output, accumulator, buffer};
use crate::math::is_double;
use crate::scan::Strategy;
use crate::{KernelError, Launcher, TensorHandle};

define_scalar!(pub(crate) Word);

/// The polls after which a cube stops waiting for a post and computes it itself.
const PATIENCE: u32 = 1024;
/// The tag of a posted word; the bit below it is the summary's restart flag.
const POSTED: u32 = 2;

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
    node_words: usize,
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
        let numbers = plan.shape.team.columns * plan.shape.lanes() * O::Parts::value();
        // The ticket counter and every post have cache lines to themselves. Polling a line that
        // other cubes are writing to slows a long scan by a tenth.
        let node_words = (numbers * pieces).max(LINE_BYTES / word.size());

        let mut words = None;
        if plan.shape.carry == Carry::Relayed {
            // Cleared by a launch of its own, which a captured graph then repeats.
            let shape = [1 + plan.chains * 2 * plan.legs(), node_words];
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
            node_words,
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
                self.node_words,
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
    node_words: usize,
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
    fn place(&self, chain: usize, node: usize, #[comptime] team: Team) -> usize {
        let column = UNIT_POS as usize % comptime!(team.columns);
        (1 + chain * 2 * self.legs + node) * self.node_words + column
    }

    /// The node for a leg's prefix. That for its total is the leg's own number.
    pub fn prefix_node(&self, leg: usize) -> usize {
        self.legs + leg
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
        let place = self.place(chain, node, team);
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

    /// The window has a leg for each level of the team, and level 0 reads the farthest one's prefix.
    /// This gives the unit's post in the window before `leg`, or the identity if that is not among the `past`
    /// nearest legs. If it does not come, the flags above the restart bit tell how far back it is.
    pub fn poll<O: Combiner>(
        &self,
        chain: usize,
        leg: usize,
        past: usize,
        #[comptime] lanes: usize,
        #[comptime] team: Team,
    ) -> Summary<O> {
        let (parts, pieces, bits) = (O::Parts::value(), pieces(), payload_bits());
        let words = comptime!(lanes * parts * pieces);
        let level = UNIT_POS as usize / comptime!(team.columns);
        let back = comptime!(team.levels()) - level;
        let mut post = Summary::<O>::identity(lanes);
        if back <= past {
            let node = select(level == 0, self.prefix_node(leg - back), leg - back);
            let place = self.place(chain, node, team);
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
            for lane in 0..lanes {
                let mut state = State::<O::Parts>::empty();
                #[unroll]
                for part in 0..parts {
                    state.insert(
                        part,
                        assemble(&payloads, comptime!((lane * parts + part) * pieces)),
                    );
                }
                post.states[lane] = state;
            }
            post.flags = select(tags < POSTED, back as u32 * 2, tags & 1);
        }
        post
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
