//! The keys and values that attention layers keep between the steps of generation.

use std::collections::HashMap;
use std::iter;

use burn::module::ParamId;
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor, TensorData};

use crate::Segments;
use crate::check::{companion, other_result, require};

const ADVANCE: &str = "KvCache::advance";
/// The fewest spare rows that a sequence gets when the buffers grow.
const FEWEST_SPARE_ROWS: usize = 16;

/// The keys and values of the rows that a model has seen so far, for all its attention layers.
///
/// Each step of generation calls [`advance`](Self::advance) once, with the number of new rows of
/// each sequence, and then runs every layer's `forward_cached` once. The
/// first step is usually the prompts, and each later one has a row for each sequence that goes on.
///
/// Each sequence has spare rows after it, so a step writes only its new rows. When one runs out,
/// the cache grows to about twice the rows that it holds. It keeps every row, even those that a
/// window no longer reaches.
///
/// # Examples
///
/// ```
/// use burn::tensor::{Distribution, Tensor};
/// use burn_kindling::Segments;
/// use burn_kindling::nn::{KvCache, PackedAttentionConfig};
///
/// # let device = burn::tensor::Device::flex();
/// let layer = PackedAttentionConfig::new(8, 2).with_causal(true).init(&device);
/// let x = Tensor::<2>::random([4, 8], Distribution::Default, &device);
///
/// // Three rows and then the fourth give what all four give at once.
/// let mut cache = KvCache::new(1);
/// cache.advance(&Segments::single(3, &device));
/// layer.forward_cached(x.clone().narrow(0, 0, 3), &mut cache);
/// cache.advance(&Segments::single(1, &device));
/// let last = layer.forward_cached(x.clone().narrow(0, 3, 1), &mut cache);
///
/// let whole = layer.forward(x, &Segments::single(4, &device));
/// assert!(last.all_close(whole.narrow(0, 3, 1), None, Some(1e-5)));
/// assert_eq!(cache.lengths(), [4]);
/// ```
#[derive(Clone, Debug)]
pub struct KvCache {
    lengths: Vec<usize>,
    /// The rows that each sequence has in a buffer, spare ones included.
    capacities: Vec<usize>,
    /// Each layer is known by the id of its keys' weight.
    layers: HashMap<ParamId, Buffers>,
    step: Option<Step>,
}

/// What every layer needs to know of the new rows, uploaded once for all of them.
#[derive(Clone, Debug)]
pub(super) struct Step {
    /// Each sequence's new rows, and then an empty segment.
    pub queries: Segments,
    /// Each sequence's rows in a buffer, and then its spare rows, which so have no queries.
    pub keys: Segments,
    /// Each new row's position in its sequence.
    pub positions: Tensor<1, Int>,
    /// Each new row's place in a buffer, as a column.
    slots: Tensor<2, Int>,
    /// How many steps came before.
    number: usize,
}

/// What the cache holds for one layer.
#[derive(Clone, Debug)]
struct Buffers {
    keys: Tensor<3>,
    values: Tensor<3>,
    /// The number of the last step that wrote to them.
    step: usize,
}

impl KvCache {
    /// Makes an empty cache for this many sequences.
    ///
    /// ```
    /// assert_eq!(burn_kindling::nn::KvCache::new(2).lengths(), [0, 0]);
    /// ```
    pub fn new(sequences: usize) -> Self {
        Self {
            lengths: vec![0; sequences],
            capacities: vec![0; sequences],
            layers: HashMap::new(),
            step: None,
        }
    }

    /// The number of rows of each sequence so far, with those of the current step.
    ///
    /// ```
    /// # use burn_kindling::{Segments, nn::KvCache};
    /// # let device = burn::tensor::Device::flex();
    /// let mut cache = KvCache::new(2);
    /// cache.advance(&Segments::from_lengths(&[4, 1], &device)?);
    /// assert_eq!(cache.lengths(), [4, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// Begins a step whose new rows lie in `segments`. A sequence that has finished gets an empty
    /// segment.
    ///
    /// # Panics
    ///
    /// Panics if `segments` does not have a segment for each sequence, if some layer did not run in
    /// the step before, or if the cache becomes [too large](crate#limits).
    #[track_caller]
    pub fn advance(&mut self, segments: &Segments) {
        let (device, added) = (segments.device(), segments.lengths());
        assert!(
            added.len() == self.lengths.len(),
            "{ADVANCE}: `segments` has {} segments, but the cache has {} sequences",
            added.len(),
            self.lengths.len()
        );
        if let Some(last) = &self.step {
            let ran = self.layers.values().filter(|held| held.step == last.number);
            let (ran, layers) = (ran.count(), self.layers.len());
            assert!(ran > 0, "{ADVANCE}: no layer ran in the step before");
            assert!(
                ran == layers,
                "{ADVANCE}: only {ran} of the cache's {layers} layers ran in the step before"
            );
        }
        let lengths = Vec::from_iter(iter::zip(&self.lengths, added).map(|(old, new)| old + new));
        if iter::zip(&lengths, &self.capacities).any(|(length, capacity)| length > capacity) {
            self.grow(&lengths, &device);
        }

        let (mut positions, mut slots) = (Vec::new(), Vec::new());
        let (mut queries, mut keys) = (Vec::new(), Vec::new());
        for (sequence, start) in self.starts().enumerate() {
            let new = self.lengths[sequence]..lengths[sequence];
            queries.extend([new.len(), 0]);
            keys.extend([new.end, self.capacities[sequence] - new.end]);
            slots.extend(start + new.start..start + new.end);
            positions.extend(new);
        }
        self.step = Some(Step {
            queries: require(ADVANCE, Segments::from_lengths(&queries, &device)),
            keys: require(ADVANCE, Segments::from_lengths(&keys, &device)),
            positions: indices(positions, &device),
            slots: indices(slots, &device).unsqueeze_dim(1),
            number: self.step.as_ref().map_or(0, |last| last.number + 1),
        });
        self.lengths = lengths;
    }

    /// The current step, which must have `rows` new rows.
    #[track_caller]
    pub(super) fn step(&self, layer: &str, rows: usize) -> Step {
        let Some(step) = &self.step else {
            panic!("{layer}: call `KvCache::advance` before each step");
        };
        let announced = step.queries.rows();
        assert!(
            rows == announced,
            "{layer}: `x` has {rows} rows, but the cache advanced by {announced}"
        );
        step.clone()
    }

    /// Writes the new keys and values of the layer `id`, and returns that layer's whole buffers.
    #[track_caller]
    pub(super) fn store(
        &mut self,
        layer: &str,
        id: ParamId,
        step: &Step,
        [keys, values]: [Tensor<3>; 2],
    ) -> [Tensor<3>; 2] {
        let [rows, heads, dim] = keys.dims();
        let shape = [step.keys.rows(), heads, dim];
        // Taken out of the map, so that nothing else holds them and the write is in place.
        let old = match self.layers.remove(&id) {
            Some(held) => {
                assert!(
                    held.step < step.number,
                    "{layer}: this layer has already run in this step; call `KvCache::advance` before each"
                );
                companion(layer, "cache", &held.keys, &keys, &shape);
                [held.keys, held.values]
            }
            None => {
                assert!(
                    step.number == 0,
                    "{layer}: this layer did not run in the first step of the cache"
                );
                other_result(layer, &keys.device(), keys.dtype(), &shape);
                [(); 2].map(|()| Tensor::zeros(shape, (&keys.device(), keys.dtype())))
            }
        };
        let write = |buffer: Tensor<3>, new: Tensor<3>| match rows {
            0 => buffer,
            _ => buffer.scatter_nd(step.slots.clone(), new, IndexingUpdateOp::Assign),
        };
        let [old_keys, old_values] = old;
        let (keys, values) = (write(old_keys, keys), write(old_values, values));
        let written = [keys.clone(), values.clone()];
        let step = step.number;
        self.layers.insert(id, Buffers { keys, values, step });
        written
    }

    /// The first row of each sequence in a buffer.
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.capacities.iter().scan(0, |end, capacity| {
            *end += capacity;
            Some(*end - capacity)
        })
    }

    /// Makes room for `lengths`. With the mean length to spare after each sequence, the rows
    /// double, and the copies cost a constant time for each step of each sequence.
    #[track_caller]
    fn grow(&mut self, lengths: &[usize], device: &Device) {
        let spare = FEWEST_SPARE_ROWS.max(lengths.iter().sum::<usize>() / lengths.len());
        let capacities = Vec::from_iter(lengths.iter().map(|length| length + spare));
        let rows: usize = capacities.iter().sum();
        assert!(
            i32::try_from(rows).is_ok(),
            "{ADVANCE}: the cache needs {rows} rows, which is more than the limit of {}",
            i32::MAX
        );
        if !self.layers.is_empty() {
            // No query sees a spare row, so it may be a copy of any other.
            let sources = iter::zip(self.starts(), iter::zip(&self.lengths, &capacities)).flat_map(
                |(start, (&length, &capacity))| {
                    (start..start + length).chain(iter::repeat_n(0, capacity - length))
                },
            );
            let sources = indices(sources.collect(), device);
            let layers = self.layers.values_mut();
            for buffer in layers.flat_map(|held| [&mut held.keys, &mut held.values]) {
                let [old_rows, heads, dim] = buffer.dims();
                let (shape, dtype) = ([rows, heads, dim], buffer.dtype());
                other_result(ADVANCE, device, dtype, &shape);
                *buffer = match old_rows {
                    0 => Tensor::zeros(shape, (&buffer.device(), dtype)),
                    _ => buffer.clone().select(0, sources.clone()),
                };
            }
        }
        self.capacities = capacities;
    }
}

/// `grow` keeps every row's number within an `i32`.
fn indices(rows: Vec<usize>, device: &Device) -> Tensor<1, Int> {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row as i32));
    let shape = [rows.len()];
    Tensor::from_data(TensorData::new(rows, shape), (device, DType::I32))
}
