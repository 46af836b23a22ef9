//! Bags of embeddings.

pub mod oracle;
mod selection;

use burn_kindling::{BagMode, BagOptions, Ids};
use cubecl::prelude::{CubeElement, Scalar};
use kindling_kernels::embedding::{self as kernels, Lookups, PooledGrad};
use proptest::collection::vec;

use self::oracle::Bags;
pub(crate) use self::selection::selection_gather;
use crate::prelude::*;
use crate::ragged::Batch;
use crate::samples::random_lengths;

const MODES: [BagMode; 3] = [BagMode::Sum, BagMode::Mean, BagMode::Max];

pub(crate) fn embedding_bag() -> Entry {
    let plain =
        |table, lengths, mode| Case::from(EmbeddingBag::skewed(table, lengths, mode, false));
    let weighted =
        |table, lengths, mode| Case::from(EmbeddingBag::skewed(table, lengths, mode, true));
    let ragged = |mode| weighted([40, 8], random_lengths(30, 0..=6), mode);
    let mut edges = Vec::from(["x", "weights"].map(|name| ragged(BagMode::Max).tracking(name)));
    for mode in MODES {
        let of_one_size = |lengths| plain([300, 8], lengths, mode);
        edges.extend([
            of_one_size(vec![4; 50]),
            of_one_size(vec![1; 7]).on_gpu(),
            of_one_size(vec![256; 2]),
        ]);
    }
    for (table, lengths) in [
        ([5, 8], vec![]),
        ([5, 8], vec![0, 0]),
        ([0, 8], vec![0, 0]),
        ([5, 0], vec![2, 1]),
    ] {
        edges.extend(
            [BagMode::Mean, BagMode::Max].map(|mode| weighted(table, lengths.clone(), mode)),
        );
    }
    let mut conformance = Vec::new();
    for mode in MODES {
        // Half the ids are the padding id, so some of the small bags have no other.
        let padded = |lengths, weighted| EmbeddingBag {
            padding_id: Some(40 / 3),
            ..EmbeddingBag::skewed([40, 8], lengths, mode, weighted)
        };
        conformance.push(padded(random_lengths(30, 0..=6), mode == BagMode::Sum).into());
        for lengths in [random_lengths(30, 0..=6), vec![1, 1, 0, 2500, 1, 1, 1]] {
            let is_quick = mode == BagMode::Max || lengths.len() == 30;
            let case = Case::from(padded(lengths.clone(), true));
            edges.push(if is_quick { case } else { case.on_gpu() });
            for dtype in [DType::F16, DType::BF16] {
                let op = EmbeddingBag {
                    result: Some(dtype),
                    ..EmbeddingBag::skewed([40, 8], lengths.clone(), mode, true)
                };
                let case = Case::from(op).mixed().in_types(&[dtype]);
                edges.push(if mode == BagMode::Max && lengths.len() == 30 {
                    case
                } else {
                    case.on_gpu()
                });
            }
        }
    }
    for lengths in [vec![3, 0, 5, 1], Batch::for_conformance().lengths] {
        conformance.extend(MODES.map(|mode| plain([23, 6], lengths.clone(), mode)));
        conformance.push(weighted([23, 6], lengths, BagMode::Sum));
    }
    Entry {
        draws: 4,
        typical: MODES.map(ragged).into(),
        edges,
        kernels: kernel_cases(),
        examples: vec![
            ("embedding_bag", plain([300, 32], vec![4; 80], BagMode::Sum)),
            (
                "weighted_embedding_bag",
                weighted([300, 32], vec![4; 80], BagMode::Sum),
            ),
        ],
        conformance,
        repeats: Box::new(move |rows| {
            let small = plain([1000, 40], vec![4; rows / 4], BagMode::Max);
            vec![
                small,
                weighted([1000, 40], sizes::skewed(rows), BagMode::Sum),
            ]
        }),
        benchmarks: Box::new(|scale| vec![benchmark(scale, false), benchmark(scale, true)]),
        ..Entry::new(drawn())
    }
}

fn kernel_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // These read every kind of operand, in small bags and in ones that span blocks.
    let gapped = [Variant(DType::F32, Layout::Gapped, Force::Nothing)];
    for lengths in [
        random_lengths(90, 0..=9),
        vec![0, 3, 2500, 0, 129, 1, 900, 0],
    ] {
        let maxima = |id_stride| {
            let op = EmbeddingBag::skewed([300, 40], lengths.clone(), BagMode::Max, true);
            Case::from(EmbeddingBag { id_stride, ..op }).with("x", |x| x.with_specials(2000))
        };
        let dense = if lengths.len() == 90 {
            maxima(None)
        } else {
            maxima(None).mostly_on_gpu()
        };
        cases.extend([dense, maxima(Some(2)).only_in(&gapped)]);
    }

    // One, two and three passes of the sort, in one cube and in several.
    let variants = [
        Variant::DENSE,
        Variant(DType::F16, Layout::Padded, Force::Nothing),
        Variant(DType::BF16, Layout::Dense, Force::Nothing),
        Variant(DType::F32, Layout::Dense, Force::SmallCubes),
        Variant(DType::F32, Layout::Padded, Force::WideAddresses),
    ];
    for (rows, bags) in [(1, 3), (256, 256), (1000, 9001), (70_000, 500)] {
        let sums = EmbeddingBag::skewed([rows, 8], vec![4; bags], BagMode::Sum, false);
        cases.push(
            Case::from(sums)
                .only_in(&variants)
                .quick_in(&[Variant::DENSE]),
        );
    }

    // Rows of one scalar, of a few and of several blocks, and runs that end exactly where blocks do.
    for (width, lengths) in [
        (1, vec![5, 20_000, 0, 1]),
        (7, random_lengths(200, 0..=40)),
        (133, vec![9000, 0, 2]),
        (32, vec![1024, 2048, 32, 992]),
    ] {
        let mut means = EmbeddingBag::skewed([50, width], lengths, BagMode::Mean, true);
        if width == 32 {
            means.bags.ids = (0..4096).map(|position| position % 4 / 3 * 7).collect();
        }
        cases.push(Case::from(means).only_in(&[Variant::PADDED]));
    }

    cases.extend(MODES.map(|mode| {
        let case = Case::from(EmbeddingBag::skewed(
            [300, 12],
            vec![3, 0, 600, 40],
            mode,
            false,
        ));
        case.only_in(&[Variant(DType::F32, Layout::Dense, Force::TinyCubes)])
    }));
    cases
}

fn drawn() -> impl Strategy<Value = EmbeddingBag> {
    let even = (1..=6usize).prop_flat_map(|size| vec(Just(size), 1..=20));
    let lengths = prop_oneof![3 => sizes::lengths(), 1 => even];
    // Past 256 rows, the sort of the ids takes a second pass.
    let table = (
        prop_oneof![3 => 1..=40usize, 1 => 250..=300usize],
        sizes::width(),
    );
    (table, lengths, select(&MODES), any::<bool>()).prop_map(
        |(table, mut lengths, mode, weighted)| {
            // A long bag's mean sends one rounded share to a row hundreds of times, and a serial sum of
            // those drifts past the tolerance. Dividing by a power of two rounds nothing.
            for length in lengths
                .iter_mut()
                .filter(|length| mode == BagMode::Mean && **length > 12)
            {
                *length = length.next_power_of_two();
            }
            EmbeddingBag::skewed(table.into(), lengths, mode, weighted)
        },
    )
}

/// If the ids are `skewed`, half are row 0 and the rest fall off roughly as in Zipf's law.
fn benchmark(scale: Scale, skewed: bool) -> Benchmark {
    let [bags, rows, width] = scale.shape([128_000, 16384, 64]);
    let id = |position: usize| {
        let hash = sizes::scattered(position as u32) as usize;
        let (row, coin, octave) = (
            (hash >> 8) % rows,
            hash >> 31,
            hash % 256 % rows.ilog2() as usize,
        );
        if skewed { (row >> octave) * coin } else { row }
    };
    let mut op = EmbeddingBag::skewed([rows, width], vec![4; bags], BagMode::Sum, false);
    op.bags.ids = (0..4 * bags).map(id).collect();
    let spread = if skewed { "skewed" } else { "uniform" };
    Extra.of(
        format!("128000 bags of 4, table 16384x64, {spread} ids"),
        op,
    )
}

#[derive(Debug, Serialize, Deserialize)]
struct EmbeddingBag {
    /// The table's.
    shape: [usize; 2],
    mode: BagMode,
    #[serde(default)]
    weighted: bool,
    #[serde(default)]
    padding_id: Option<usize>,
    /// The type of the result, in a `mixed` case.
    #[serde(skip)]
    result: Option<DType>,
    /// The stride at which the kernels find the ids, if they are not dense.
    #[serde(skip)]
    id_stride: Option<usize>,
    #[serde(flatten)]
    bags: Bags,
}

impl EmbeddingBag {
    fn sum(shape: [usize; 2], bags: Bags) -> Self {
        Self {
            shape,
            mode: BagMode::Sum,
            weighted: false,
            padding_id: None,
            result: None,
            id_stride: None,
            bags,
        }
    }

    fn skewed(shape: [usize; 2], lengths: Vec<usize>, mode: BagMode, weighted: bool) -> Self {
        Self {
            mode,
            weighted,
            ..Self::sum(shape, Bags::skewed(lengths, shape[0]))
        }
    }

    fn lookups(&self, on: &KernelContext, weights: Option<&TensorHandle>) -> Lookups {
        let (ids, stride) = (&self.bags.ids, self.id_stride.unwrap_or(1));
        let mut words = vec![77; ids.len() * stride];
        for (word, &id) in words.iter_mut().step_by(stride).zip(ids) {
            *word = id as i32;
        }
        let handle = on.client.create_from_slice(i32::as_bytes(&words));
        let ragged = || kernels::Bags::Ragged(on.segments(&self.bags.lengths));
        Lookups {
            ids: TensorHandle::new(
                handle,
                vec![ids.len()],
                vec![stride],
                i32::elem_type_native(),
            ),
            bags: self
                .bags
                .common_size()
                .map_or_else(ragged, kernels::Bags::OfSize),
            weights: weights.cloned(),
        }
    }
}

impl Op for EmbeddingBag {
    fn inputs(&self) -> Vec<Operand> {
        let weights = self
            .weighted
            .then(|| Operand::new("weights", &[self.bags.ids.len()]).parameter());
        [Operand::new("x", &self.shape).parameter()]
            .into_iter()
            .chain(weights)
            .collect()
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &[self.bags.lengths.len(), self.shape[1]])]
    }

    fn function(&self, device: &Device) -> Function {
        let ids = Ids::from_slice(&self.bags.ids, self.shape[0], device).expect("the ids are rows");
        let segments = Batch::new(&self.bags.lengths[..], 0).segments(device);
        let (size, mode) = (self.bags.common_size(), self.mode);
        let options = self
            .padding_id
            .into_iter()
            .fold(BagOptions::new(mode), BagOptions::with_padding_id);
        let options = self
            .result
            .into_iter()
            .fold(options, BagOptions::with_dtype);
        let is_plain = self.padding_id.is_none() && self.result.is_none();
        Function::of(move |inputs| {
            let bags = size.map_or(
                burn_kindling::Bags::from(&segments),
                burn_kindling::Bags::from,
            );
            match (inputs.float(), inputs.optional()) {
                (table, weights) if !is_plain => {
                    let options = weights
                        .into_iter()
                        .fold(options.clone(), BagOptions::with_weights);
                    burn_kindling::embedding_bag_with(table, &ids, bags, options)
                }
                (table, Some(weights)) => {
                    burn_kindling::weighted_embedding_bag(table, &ids, weights, bags, mode)
                }
                (table, None) => burn_kindling::embedding_bag(table, &ids, bags, mode),
            }
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (bags, kept) = self.bags.without(self.padding_id);
        let of_kept = |weights: &Array| Array::from_fn(&[kept.len()], |i| weights.data[kept[i]]);
        let (table, weights) = (&inputs[0], inputs.get(1).map(of_kept));
        let (weights, mode) = (weights.as_ref(), self.mode);
        let [of_table, of_kept] =
            oracle::embedding_bag_backward(table, weights, &bags, mode, &incoming[0]);
        let mut of_weights = Array::full(&[self.bags.ids.len()], 0.0);
        for (position, grad) in kept.into_iter().zip(of_kept.data) {
            of_weights.data[position] = grad;
        }
        Outcome::new(
            [oracle::embedding_bag(table, weights, &bags, mode)],
            [of_table, of_weights],
        )
    }

    /// These are for sums of bags that have one size.
    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let grouped = [self.bags.lengths.len(), self.bags.lengths[0], self.shape[1]];
        let sources = baseline::row_indices(self.bags.ids.iter().copied(), self.shape[1], device);
        let gathered = Function::of(move |inputs| {
            let mut rows = inputs.float::<2>().gather(0, sources.clone());
            if let Some(weights) = inputs.optional::<1>() {
                rows = rows * weights.unsqueeze_dim(1);
            }
            rows.reshape(grouped).sum_dim(1).squeeze_dim::<2>(1)
        });
        Baseline::new("gather and sum", gathered).gathering(dtype)
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        Ok(vec![kernels::embedding_bag(
            on,
            &inputs[0],
            &self.lookups(on, inputs.get(1)),
            self.mode,
        )?])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let (lookups, mode) = (self.lookups(on, inputs.get(1)), self.mode);
        let find = || {
            kernels::embedding_bag_with_indices(on, &inputs[0], &lookups, u32::elem_type_native())
        };
        let (maxima, winners) = (mode == BagMode::Max).then(find).transpose()?.unzip();
        Backward::found(Vec::from_iter(maxima), move |[grad]| {
            let pooled = PooledGrad {
                grad,
                mode,
                winners: winners.clone(),
            };
            let mut grads = vec![kernels::table_gradient(
                on,
                &pooled,
                &lookups,
                self.shape[0],
            )?];
            if self.weighted {
                grads.push(kernels::weights_gradient(
                    on, &pooled, &lookups, &inputs[0],
                )?);
            }
            Ok(grads)
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let ([rows, width], Bags { ids, lengths }) = (self.shape, &self.bags);
        [Cost::moving((rows + lengths.len()) * width * dtype.size() + ids.len() * size_of::<u32>());
            2]
    }

    fn is_linear(&self) -> bool {
        self.mode != BagMode::Max
    }
}
