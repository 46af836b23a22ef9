use burn::tensor::TensorData;
use burn_kindling::{RotaryOptions, Segments};
use kindling_kernels::rotary::{self as kernels, Frequencies, Positions, Rotation};
use proptest::collection::vec;

use super::{handle, integers, oracle};
use crate::prelude::*;
use crate::upload;

pub fn rotary() -> Entry {
    let packed =
        |lengths: &[usize], heads, dim| Rotary::new(Some(lengths.into()), None, heads, dim);
    let uneven = move |heads, dim| packed(&[0, 3, 1, 0, 40, 7], heads, dim);
    let mixed = move |scale: Scale, heads, dim| {
        let lengths = sizes::mixed(scale);
        packed(&lengths, heads, scale.size(dim))
    };
    Entry {
        typical: vec![uneven(3, 16).into()],
        edges: vec![
            Case::from(uneven(2, 10).partly(4).interleaved()).transposed(),
            uneven(2, 8).partly(0).into(),
            packed(&[0, 0], 2, 8).into(),
            uneven(0, 8).into(),
        ],
        kernels: vec![
            // The last batch of heads is short, and an odd number of vectors pass through.
            Case::from(uneven(5, 28).partly(16)).quick_in(&[Variant::DENSE, Variant::PADDED]),
            Case::from(uneven(1, 64).interleaved())
                .sharing_inputs()
                .mostly_on_gpu(),
            Case::from(uneven(9, 7).partly(6)).on_gpu(),
        ],
        examples: vec![("rotary", packed(&[31, 1, 17, 60, 51], 4, 16).into())],
        conformance: vec![uneven(2, 12).partly(8).interleaved().into()],
        repeats: Box::new(move |rows| vec![packed(&sizes::skewed(rows), 3, 16).into()]),
        benchmarks: Box::new(move |scale| {
            vec![
                Main.of("mixed, 16x128", mixed(scale, 16, 128)),
                Awkward.of(
                    "mixed, 16x128, interleaved",
                    mixed(scale, 16, 128).interleaved(),
                ),
            ]
        }),
        ..Entry::new(drawn(
            sizes::lengths().prop_map(|lengths| (Some(lengths), None)),
        ))
    }
}

pub fn rotary_at() -> Entry {
    let at = |positions: &[i32], heads, dim| Rotary::new(None, Some(positions.into()), heads, dim);
    let near = move |heads, dim| at(&[5, 0, -3, 5, 70, 1], heads, dim);
    // The oracle's own rounding of so large an angle is too coarse to judge an f64.
    let far = move || at(&[1 << 20, -(1 << 24) - 1, 2_000_000_000], 2, 16);
    let scattered = |rows: usize| {
        Vec::from_iter((0..rows as u32).map(|row| (sizes::scattered(row) >> 24) as i32))
    };
    Entry {
        typical: vec![
            Case::from(near(2, 16)).on_gpu(),
            Case::from(near(2, 16).tabled()).on_gpu(),
        ],
        edges: vec![far().into(), far().tabled().into(), at(&[], 2, 8).into()],
        kernels: vec![Case::from(near(5, 24).partly(16).tabled()).on_gpu()],
        examples: vec![("rotary_at", at(&scattered(160), 4, 16).into())],
        conformance: vec![near(2, 12).partly(8).tabled().into()],
        repeats: Box::new(move |rows| vec![at(&scattered(rows), 2, 16).into()]),
        ..Entry::new(drawn(
            vec(-20..=100, 0..=20).prop_map(|positions| (None, Some(positions))),
        ))
    }
}

type Places = (Option<Vec<usize>>, Option<Vec<i32>>);

fn drawn(places: impl Strategy<Value = Places>) -> impl Strategy<Value = Rotary> {
    let spare = prop_oneof![2 => Just(0), 1 => 1..=8usize];
    (
        places,
        0..=6usize,
        sizes::width(),
        spare,
        any::<[bool; 2]>(),
    )
        .prop_map(
            |((lengths, positions), heads, pairs, spare, [interleaved, tabled])| {
                let turning = Rotary {
                    interleaved,
                    ..Rotary::new(lengths, positions, heads, 2 * pairs + spare).partly(2 * pairs)
                };
                if tabled { turning.tabled() } else { turning }
            },
        )
}

#[derive(Debug, Serialize, Deserialize)]
struct Rotary {
    /// There are either segments or positions.
    lengths: Option<Vec<usize>>,
    positions: Option<Vec<i32>>,
    heads: usize,
    dim: usize,
    dims: usize,
    interleaved: bool,
    /// Without a table, the frequencies come from [`BASE`].
    table: Option<Vec<f32>>,
}

const BASE: f64 = 10_000.0;

impl Rotary {
    fn new(
        lengths: Option<Vec<usize>>,
        positions: Option<Vec<i32>>,
        heads: usize,
        dim: usize,
    ) -> Self {
        Self {
            lengths,
            positions,
            heads,
            dim,
            dims: dim,
            interleaved: false,
            table: None,
        }
    }

    fn partly(self, dims: usize) -> Self {
        Self { dims, ..self }
    }

    fn interleaved(self) -> Self {
        Self {
            interleaved: true,
            ..self
        }
    }

    /// With frequencies of both signs, above and below 1. They are short enough in binary that the
    /// oracle's angles are exact.
    fn tabled(self) -> Self {
        let frequency = |pair: usize| 3.140_625 * (-0.25f32).powi(pair as i32 % 9);
        Self {
            table: Some((0..self.dims / 2).map(frequency).collect()),
            ..self
        }
    }

    fn places(&self) -> Vec<f64> {
        let counted = self.lengths.iter().flatten().flat_map(|&len| 0..len as i32);
        let given = self.positions.iter().flatten().copied();
        counted.chain(given).map(f64::from).collect()
    }

    fn frequencies(&self) -> Vec<f64> {
        let frequency = |pair: usize| match &self.table {
            Some(table) => table[pair].into(),
            None => BASE.powf(-2.0 * pair as f64 / self.dims as f64),
        };
        (0..self.dims / 2).map(frequency).collect()
    }

    fn shape(&self) -> [usize; 3] {
        [self.places().len(), self.heads, self.dim]
    }

    fn kernel(
        &self,
        on: &KernelContext,
        inverse: bool,
    ) -> impl Fn(&KernelContext, TensorHandle) -> Launched + use<> {
        let positions = match (&self.lengths, &self.positions) {
            (Some(lengths), _) => Positions::Segments(on.segments(lengths)),
            (_, given) => Positions::Given(handle(on, given.as_deref().unwrap_or_default())),
        };
        let table = self.table.as_ref();
        let frequencies = table.map_or(Frequencies::Base(BASE), |table| {
            Frequencies::Table(handle(on, table))
        });
        let rotation = Rotation {
            dims: self.dims,
            interleaved: self.interleaved,
            inverse,
        };
        move |on, x| {
            Ok(vec![kernels::rotate(
                on,
                x,
                &positions,
                &frequencies,
                rotation,
            )?])
        }
    }
}

impl Op for Rotary {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.shape())]
    }

    fn function(&self, device: &Device) -> Function {
        let options = match &self.table {
            Some(table) => {
                let data = TensorData::new(table.clone(), [table.len()]);
                RotaryOptions::from_frequencies(Tensor::from_data(data, (device, DType::F32)))
            }
            None => RotaryOptions::new(BASE),
        };
        let options = options
            .with_dims(self.dims)
            .with_interleaved(self.interleaved);
        if let Some(lengths) = &self.lengths {
            let segments =
                Segments::from_lengths(lengths, device).expect("the lengths are within the limit");
            return Function::unary(move |x| burn_kindling::rotary(x, &segments, options.clone()));
        }
        let positions = integers(self.positions.as_deref().unwrap_or_default(), device);
        Function::unary(move |x| burn_kindling::rotary_at(x, positions.clone(), options.clone()))
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (places, frequencies) = (self.places(), self.frequencies());
        let back = Vec::from_iter(places.iter().map(|place| -place));
        let turn = |x, places| oracle::rotary(x, places, &frequencies, self.interleaved);
        Outcome::new([turn(&inputs[0], &places)], [turn(&incoming[0], &back)])
    }

    /// It is given each row's sines and cosines, which a model would work out once for all layers.
    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        assert_eq!(self.dims, self.dim, "the baseline turns whole heads");
        let (places, frequencies, shape) = (self.places(), self.frequencies(), self.shape());
        let ([rows, heads, _], pairs) = (shape, frequencies.len());
        // Each pair runs along one dim of this view.
        let (paired, along) = match self.interleaved {
            true => ([rows, heads, pairs, 2], 3),
            false => ([rows, heads, 2, pairs], 2),
        };
        let mut per_pair = [rows, 1, pairs, pairs];
        per_pair[along] = 1;
        let angles = Array::from_fn(&per_pair, |i| places[i / pairs] * frequencies[i % pairs]);
        let [sin, cos]: [Tensor<4>; 2] =
            [f64::sin, f64::cos].map(|wave| upload(&angles.map(wave), dtype, device));
        let sliced = Function::unary(move |x: Tensor<3>| {
            let x = x.reshape(paired);
            let [a, b] = [0, 1].map(|side| x.clone().narrow(along, side, 1));
            let turned = vec![
                a.clone() * cos.clone() - b.clone() * sin.clone(),
                a * sin.clone() + b * cos.clone(),
            ];
            Tensor::cat(turned, along).reshape(shape)
        });
        vec![Baseline::new("slices and cat", sliced)]
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let [x] = unpack(inputs);
        self.kernel(on, false)(on, x)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let turn_back = self.kernel(on, true);
        Backward::found(vec![], move |[grad]| turn_back(on, grad))
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        [Cost::moving(2 * self.shape().iter().product::<usize>() * dtype.size()); 2]
    }

    fn is_linear(&self) -> bool {
        true
    }
}
