//! Sorting, and picking the largest values.

use std::cmp::Ordering;

use burn::tensor::{Int, kind::Numeric};
use burn_kindling::{Segments, SortOptions};
use cubecl::prelude::Scalar;
use kindling_kernels::sort::{self as kernels, SortSpec};
use proptest::option;

use crate::prelude::*;

const SMALL_CUBES: Variant = Variant(DType::F32, Layout::Dense, Force::SmallCubes);
const TINY_CUBES: Variant = Variant(DType::F32, Layout::Dense, Force::TinyCubes);

pub(crate) fn sort() -> Entry {
    let along = Sort::along;
    let halves = [DType::F16, DType::BF16].map(|half| Variant(half, Layout::Dense, Force::Nothing));
    let wide = Variant(DType::F64, Layout::Dense, Force::Nothing);
    let drawn = (
        sizes::shape(),
        0..3usize,
        any::<bool>(),
        option::of(sizes::lengths()),
    );
    Entry {
        draws: 2,
        typical: vec![along(&[3, 37], 1).into()],
        edges: vec![
            Case::from(
                along(&[9, 2, 5], 0)
                    .descending()
                    .within(&[0, 4, 1, 0, 4, 0]),
            )
            .transposed(),
            along(&[4, 1], 1).into(),
            along(&[0, 3], 0).within(&[0, 0]).into(),
            along(&[0, 3], 1).into(),
        ],
        kernels: vec![
            along(&[5, 70], 1).special(),
            along(&[3, 100, 4], 1).descending().special().on_gpu(),
            along(&[2, 2048], 1).special().on_gpu(),
            along(&[3, 4000], 1).special().on_gpu(),
            along(&[90, 3], 0)
                .within(&[30, 0, 1, 59])
                .special()
                .on_gpu(),
            // Radix passes, with a few tiles in each line, with many, and with a scan of their counts.
            along(&[40, 300], 1)
                .descending()
                .special()
                .only_in(&[SMALL_CUBES]),
            along(&[9000, 2], 0)
                .special()
                .only_in(&[SMALL_CUBES, Variant::LEAST, wide]),
            along(&[2, 42_000], 1).special().only_in(&[SMALL_CUBES]),
            along(&[5000], 0).descending().special().only_in(&halves),
            along(&[3, 5000], 1).special().on_gpu(),
            // Too uneven to pad in a cube.
            along(&[2, 1200], 1)
                .within(&sizes::skewed(1200))
                .special()
                .only_in(&[SMALL_CUBES]),
        ],
        examples: vec![("sort", along(&[160, 64], 1).into())],
        conformance: vec![
            Case::from(along(&[7, 50], 1)).tying(),
            Case::from(along(&[3, 20, 4], 1).descending()).tying(),
            Case::from(along(&[5000], 0).descending()).tying(),
            Case::from(along(&[30, 3], 0).within(&[12, 0, 1, 17])).tying(),
        ],
        repeats: Box::new(move |rows| {
            let segmented = along(&[rows, 2], 0).within(&sizes::skewed(rows));
            vec![along(&[rows, 40], 1).into(), segmented.into()]
        }),
        benchmarks: Box::new(move |scale| {
            vec![
                Extra.of(
                    "64M flat",
                    along(&[scale.pick(1 << 26, 5000)], 0).values_only(),
                ),
                Extra.of(
                    "16384x4096",
                    along(&scale.shape([16384, 4096]), 1).values_only(),
                ),
            ]
        }),
        ..Entry::new(
            drawn.prop_map(move |(mut shape, dim, descending, lengths)| {
                if let Some(lengths) = &lengths {
                    shape[dim] = lengths.iter().sum();
                }
                Sort {
                    descending,
                    lengths,
                    ..along(&shape, dim)
                }
            }),
        )
    }
}

pub(crate) fn top_k() -> Entry {
    let top = |k, shape: &[usize], dim| Sort {
        k: Some(k),
        ..Sort::along(shape, dim).descending()
    };
    let drawn = (sizes::shape(), 0..3usize, 0..=20usize);
    Entry {
        draws: 2,
        typical: vec![top(5, &[3, 37], 1).into()],
        edges: vec![
            Case::from(top(9, &[9, 2, 5], 0)).transposed(),
            top(0, &[4, 3], 1).into(),
            top(2, &[0, 3], 1).into(),
        ],
        kernels: vec![
            top(11, &[5, 70], 1).special(),
            top(1, &[3, 100, 4], 1).special().on_gpu(),
            // Narrowed twice, each time with elements after the last whole block.
            top(50, &[2, 2062], 1).special().only_in(&[SMALL_CUBES]),
            top(2, &[3, 9000], 1).special().only_in(&[Variant::PADDED]),
            // Too many to narrow.
            top(200, &[3, 300], 1).special().only_in(&[SMALL_CUBES]),
            top(50, &[9000, 3], 0).special().on_gpu(),
            // Too many for a tile, and so narrowed for radix passes.
            top(70, &[2, 4500], 1).special().only_in(&[SMALL_CUBES]),
            top(1100, &[72_001, 2], 0).special().on_gpu(),
            // A tile that is shorter than the block that suits this line.
            top(5, &[2, 1500], 1).special().only_in(&[TINY_CUBES]),
        ],
        examples: vec![("top_k", top(4, &[160, 64], 1).into())],
        conformance: vec![top(7, &[5, 50], 1).into(), top(3, &[9000, 2], 0).into()],
        repeats: Box::new(move |rows| {
            vec![top(8, &[rows, 40], 1).into(), top(50, &[8, rows], 1).into()]
        }),
        benchmarks: Box::new(move |scale| {
            let of = |k, shape| top(k, &scale.pick(shape, [16, 64]), 1).values_only();
            vec![
                Extra.of("50 of 1024x49152", of(50, [1024, 49152])),
                Extra.of("8 of 262144x128", of(8, [262_144, 128])),
            ]
        }),
        ..Entry::new(drawn.prop_map(move |(shape, dim, k)| top(k.min(shape[dim]), &shape, dim)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sort {
    shape: Vec<usize>,
    dim: usize,
    descending: bool,
    /// Given for `top_k`.
    k: Option<usize>,
    lengths: Option<Vec<usize>>,
    /// Benchmarks drop the indices, because their data ties and the peers' sorts are not stable.
    #[serde(default)]
    drops_indices: bool,
}

impl Sort {
    fn along(shape: &[usize], dim: usize) -> Self {
        Self {
            shape: shape.into(),
            dim,
            descending: false,
            k: None,
            lengths: None,
            drops_indices: false,
        }
    }

    fn descending(self) -> Self {
        Self {
            descending: true,
            ..self
        }
    }

    fn within(self, lengths: &[usize]) -> Self {
        Self {
            lengths: Some(lengths.into()),
            ..self
        }
    }

    fn values_only(self) -> Self {
        Self {
            drops_indices: true,
            ..self
        }
    }

    fn special(self) -> Case {
        Case::from(self).with("x", |x| x.with_specials(20))
    }

    fn len(&self) -> usize {
        self.shape[self.dim]
    }

    fn output_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[self.dim] = self.k.unwrap_or(self.len());
        shape
    }

    fn results(
        &self,
        values: impl Into<AnyTensor>,
        indices: impl Into<AnyTensor>,
    ) -> Vec<AnyTensor> {
        let indices = (!self.drops_indices).then(|| indices.into());
        [values.into()].into_iter().chain(indices).collect()
    }

    fn apply<const D: usize, K: Numeric>(
        &self,
        x: Tensor<D, K>,
        options: &SortOptions,
    ) -> Vec<AnyTensor> {
        let (values, indices) = match self.k {
            Some(k) => burn_kindling::top_k(x, k, self.dim),
            None => burn_kindling::sort(x, options.clone()),
        };
        self.results(values, indices)
    }

    fn launch(
        &self,
        on: &KernelContext,
        x: &TensorHandle,
    ) -> Result<[TensorHandle; 2], KernelError> {
        let mut spec = SortSpec::new(self.dim);
        (spec.descending, spec.keep) = (self.descending, self.k);
        let segments = self.lengths.as_ref().map(|lengths| on.segments(lengths));
        kernels::sort(on, x, segments.as_ref(), &spec, i32::elem_type_native()).map(Into::into)
    }

    /// NaN is the largest value, and the zeros are equal.
    fn compare(&self, a: f64, b: f64) -> Ordering {
        let rising = a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
        if self.descending {
            rising.reverse()
        } else {
            rising
        }
    }
}

impl Op for Sort {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.shape)]
    }

    fn outputs(&self) -> Vec<Operand> {
        let shape = self.output_shape();
        let indices = (!self.drops_indices).then(|| Operand::index("indices", &shape));
        [Operand::new("y", &shape)]
            .into_iter()
            .chain(indices)
            .collect()
    }

    fn function(&self, device: &Device) -> Function {
        let (call, mut options) = (
            self.clone(),
            SortOptions::dim(self.dim).with_descending(self.descending),
        );
        if let Some(lengths) = &self.lengths {
            let segments = Segments::from_lengths(lengths, device);
            options = options.with_segments(&segments.expect("the lengths are within the limit"));
        }
        Function::new(move |inputs| {
            let [x] = unpack(inputs);
            with_rank!(x.rank(), D in [1, 2, 3] => if x.dtype().is_float() {
                call.apply(x.float::<D>(), &options)
            } else {
                call.apply(x.typed::<D, Int>(), &options)
            })
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let x = &inputs[0];
        let mut values = Array::full(&self.output_shape(), 0.0);
        let (mut indices, mut of_x) = (values.clone(), Array::full(&self.shape, 0.0));
        let lengths = self.lengths.clone().unwrap_or(vec![self.len()]);
        let lines = (0..x.data.len()).map(|element| x.coordinates(element));
        for line in lines.filter(|at| at[self.dim] == 0) {
            let at = |array: &Array, position: usize| {
                let mut coordinates = line.clone();
                coordinates[self.dim] = position;
                array.position(&coordinates)
            };
            let along = Vec::from_iter((0..self.len()).map(|position| x.data[at(x, position)]));
            let mut start = 0;
            for &len in &lengths {
                let mut order = Vec::from_iter(0..len);
                order.sort_by(|a, b| self.compare(along[start + a], along[start + b]));
                for (rank, &index) in order.iter().take(self.k.unwrap_or(len)).enumerate() {
                    let (from, to) = (at(x, start + index), at(&values, start + rank));
                    (values.data[to], indices.data[to]) = (x.data[from], index as f64);
                    of_x.data[from] = incoming[0].data[to];
                }
                start += len;
            }
        }
        Outcome::new([values, indices], [of_x])
    }

    fn baselines(&self, _: &Device, _: DType) -> Vec<Baseline> {
        assert!(self.lengths.is_none(), "Burn has no sort within segments");
        let call = self.clone();
        let obvious = Function::new(move |inputs| {
            let [x] = unpack(inputs);
            with_rank!(x.rank(), D in [1, 2] => {
                let (values, indices) = match (x.float::<D>(), call.k) {
                    (x, Some(k)) => x.topk_with_indices(k, call.dim),
                    (x, None) if call.descending => x.sort_descending_with_indices(call.dim),
                    (x, None) => x.sort_with_indices(call.dim),
                };
                call.results(values, indices)
            })
        });
        let mut version = Baseline::new("obvious", obvious);
        version.is_on_host = self.k.is_none();
        vec![version]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        self.launch(on, &inputs[0]).map(Vec::from)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        inputs: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let [_, indices] = self.launch(on, &inputs[0])?;
        let segments = self.lengths.as_ref().map(|lengths| on.segments(lengths));
        Backward::found(vec![], move |[grad]| {
            let (dim, len) = (self.dim, self.len());
            Ok(vec![kernels::backward(
                on,
                &indices,
                &grad,
                segments.as_ref(),
                dim,
                len,
            )?])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [read, kept] =
            [&self.shape, &self.output_shape()].map(|shape| shape.iter().product::<usize>());
        [Cost::moving((read + kept) * dtype.size() + kept * size_of::<i32>()); 2]
    }
}
