//! The tile state of the decoupled look-back, through which cubes pass on results within one
//! launch.
//!
//! Each partition has two *descriptors*. It publishes its aggregate in one, and later its inclusive
//! prefix in the other. A partition's exclusive prefix is the inclusive prefix of the partition one
//! *window* back, then the aggregates of those between, read one for each level of the group.
//! Unlike the usual look-back, the window never moves to suit what has been published, so the
//! result never depends on timing.
//!
//! Each word carries a status beside its payload, so no fence is needed, and no runtime is left
//! out.

use cubecl::ir::features::AtomicUsage;
use cubecl::prelude::*;

use super::plan::{Carry, Plan};
use crate::families::scan::policy::{LINE_BYTES, MAX_POLLS};
use crate::families::scan::spec::Strategy;
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, buffer};
use crate::primitives::math::is_double;
use crate::primitives::operator::{ScanOperator, State};
use crate::primitives::scan::{Aggregate, ScanGroup};
use crate::primitives::types::Acc;

define_scalar!(pub(crate) Word);

/// The status of a published word; the bit below it is the aggregate's restart flag.
const READY: u32 = 2;

/// The order in which cubes take partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Schedule {
    /// By position, where cubes are known to start in that order.
    InOrder,
    /// By a counter, so that every earlier partition has a cube that is already running.
    ByCounter,
    /// Last first, which is the worst case. Only tests ask for it.
    Backwards,
}

/// A cleared tile state, on the host. It is empty unless the plan looks back.
pub(crate) struct TileStateBuffer {
    words: Option<TensorHandle>,
    pub word: ElemType,
    partitions: usize,
    descriptor_words: usize,
    schedule: Schedule,
}

impl TileStateBuffer {
    pub fn new<O: ScanOperator>(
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
        let numbers = plan.shape.group.columns * plan.shape.lanes() * O::Parts::value();
        // The counter and every descriptor have cache lines to themselves. Polling a line that
        // other cubes are writing to slows a long scan by a tenth.
        let descriptor_words = (numbers * pieces).max(LINE_BYTES / word.size());

        let mut words = None;
        if plan.shape.carry == Carry::LookBack {
            // Cleared by a launch of its own, which a captured graph then repeats.
            let shape = [1 + plan.chains * 2 * plan.partitions(), descriptor_words];
            let cleared = Output::row_major(launcher, &shape, word, launcher.vector_width(word));
            cleared.clear(launcher)?;
            words = Some(cleared.finish());
        }
        let schedule = match plan.spec.strategy {
            Some(Strategy::LookBackStalled) => Schedule::Backwards,
            _ if launcher.is_cuda() => Schedule::InOrder,
            _ => Schedule::ByCounter,
        };
        Ok(Self {
            words,
            word,
            partitions: plan.partitions(),
            descriptor_words,
            schedule,
        })
    }

    pub fn tensor(&self) -> Option<&TensorHandle> {
        self.words.as_ref()
    }

    pub fn arg(&self) -> Option<TileStateLaunch> {
        let max_polls = if self.schedule == Schedule::Backwards {
            1
        } else {
            MAX_POLLS
        };
        let tile_state = |words| {
            TileStateLaunch::new(
                buffer(words),
                self.partitions,
                self.descriptor_words,
                max_polls,
                self.schedule,
            )
        };
        self.words.as_ref().map(tile_state)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct TileState {
    words: Box<[Atomic<Word>]>,
    pub partitions: usize,
    descriptor_words: usize,
    max_polls: u32,
    #[cube(comptime)]
    schedule: Schedule,
}

#[cube]
impl TileState {
    /// Which of `count` partitions is this cube's. Spare cubes get a number past the last.
    pub fn claim(&self, count: usize) -> usize {
        match comptime!(self.schedule) {
            Schedule::InOrder => CUBE_POS,
            Schedule::Backwards => select(CUBE_POS < count, count - 1 - CUBE_POS, CUBE_POS),
            Schedule::ByCounter => {
                let mut claimed = Shared::<[usize]>::new_slice(1usize);
                if UNIT_POS == 0 {
                    claimed[0] = usize::cast_from(self.words[0].fetch_add(Word::from_int(1)));
                }
                workgroup_uniform_load(&claimed[0])
            }
        }
    }

    /// Where this unit's column of `descriptor` starts. Its words lie `group.columns` apart.
    fn place(&self, chain: usize, descriptor: usize, #[comptime] group: ScanGroup) -> usize {
        let column = UNIT_POS as usize % comptime!(group.columns);
        (1 + chain * 2 * self.partitions + descriptor) * self.descriptor_words + column
    }

    /// The descriptor of a partition's inclusive prefix. That of its aggregate is the partition's
    /// own number.
    pub fn prefix_descriptor(&self, partition: usize) -> usize {
        self.partitions + partition
    }

    /// Publishes this unit's column of `descriptor`. Two cubes may publish one descriptor, always
    /// with the same bits.
    pub fn publish<O: ScanOperator>(
        &self,
        chain: usize,
        descriptor: usize,
        aggregate: &Aggregate<O>,
        #[comptime] group: ScanGroup,
    ) {
        let (parts, pieces, bits) = (O::Parts::value(), pieces(), payload_bits());
        let words = comptime!(aggregate.lanes * parts * pieces);
        let place = self.place(chain, descriptor, group);
        let status = Word::cast_from(READY | (aggregate.flags & 1)) << Word::cast_from(bits);
        #[unroll]
        for word in 0..words {
            let state = aggregate.states[comptime!(word / pieces / parts)];
            let payload = piece_of(
                state.extract(comptime!(word / pieces % parts)),
                comptime!(word % pieces),
            );
            self.words[place + comptime!(word * group.columns)]
                .store(status | Word::cast_from(payload));
        }
    }

    /// The window has a partition for each level of the group, and level 0 reads the farthest one's
    /// prefix. This gives the unit's descriptor in the window before `partition`, or the identity
    /// if that is not among the `past` nearest partitions. If it does not come, the flags above the
    /// restart bit tell how far back it is.
    pub fn poll<O: ScanOperator>(
        &self,
        chain: usize,
        partition: usize,
        past: usize,
        #[comptime] lanes: usize,
        #[comptime] group: ScanGroup,
    ) -> Aggregate<O> {
        let (parts, pieces, bits) = (O::Parts::value(), pieces(), payload_bits());
        let words = comptime!(lanes * parts * pieces);
        let level = UNIT_POS as usize / comptime!(group.columns);
        let back = comptime!(group.levels()) - level;
        let mut found = Aggregate::<O>::identity(lanes);
        if back <= past {
            let descriptor = select(
                level == 0,
                self.prefix_descriptor(partition - back),
                partition - back,
            );
            let place = self.place(chain, descriptor, group);
            let mut payloads = Array::<u32>::new(words);
            let mut status = 0u32;
            let mut polls = 0u32;
            // The loads stand only here: the compiler would merge a second site with them.
            while (status < READY) & (polls < self.max_polls) {
                status = READY | 1;
                #[unroll]
                for word in 0..words {
                    let read = self.words[place + comptime!(word * group.columns)].load();
                    payloads[word] = u32::cast_from(read) & comptime!(u32::MAX >> (32 - bits));
                    status &= u32::cast_from(read >> Word::cast_from(bits));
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
                found.states[lane] = state;
            }
            found.flags = select(status < READY, back as u32 * 2, status & 1);
        }
        found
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
