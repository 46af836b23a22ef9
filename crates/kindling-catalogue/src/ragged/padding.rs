use burn_kindling::PadOptions;
use cubecl::prelude::Scalar;
use kindling_kernels::ragged::{self as kernels, DeviceSegments, RowCopy};

use super::{Batch, oracle};
use crate::prelude::*;
use crate::samples::random_lengths;

pub fn pad() -> Entry {
    let call = |padded, value, mask| {
        Case::from(Pad {
            value,
            mask,
            padded,
        })
    };
    let drawn = (Padded::drawn(), select(&[0.0, -1.5]));
    let tested = |padded: Padded| {
        let value = padded.length.map_or(0.0, |_| f64::NEG_INFINITY);
        call(padded, value, true)
    };
    Entry {
        kernels: kernel_cases(|padded| call(padded, -1.5, true)),
        examples: vec![("pad", call(Padded::tight(Batch::example()), 0.0, false))],
        conformance: [
            Padded::tight(Batch::for_conformance()),
            Padded::cut(Batch::for_conformance(), 3),
        ]
        .map(|padded| call(padded, -7.0, true))
        .into(),
        repeats: Box::new(move |rows| {
            vec![call(
                Padded::tight(Batch::new(sizes::short_and(&[], rows), 40)),
                0.0,
                false,
            )]
        }),
        benchmarks: Box::new(move |scale| {
            benchmarks(scale, "to", |padded| call(padded, 0.0, false))
        }),
        ..with_public_cases(
            Entry::new(drawn.prop_map(|(padded, value)| Pad {
                value,
                mask: false,
                padded,
            })),
            tested,
        )
    }
}

pub fn unpad() -> Entry {
    let call = |padded| Case::from(Unpad { padded });
    Entry {
        // Its two kernels are those of `pad`, the other way round.
        kernels: kernel_cases(call)
            .into_iter()
            .take(1)
            .map(Case::mostly_on_gpu)
            .collect(),
        examples: vec![("unpad", call(Padded::tight(Batch::example())))],
        conformance: [Padded::roomy, Padded::cut]
            .map(|padded| call(padded(Batch::for_conformance(), 3)))
            .into(),
        benchmarks: Box::new(move |scale| benchmarks(scale, "from", call)),
        ..with_public_cases(
            Entry::new(Padded::drawn().prop_map(|padded| Unpad { padded })),
            call,
        )
    }
}

fn with_public_cases(entry: Entry, call: impl Fn(Padded) -> Case) -> Entry {
    let both = |batch: Batch| {
        let lengths = [Padded::tight(batch.clone()), Padded::roomy(batch, 3)];
        lengths.map(|padded| call(padded).with("x", |x| x.with_specials(50)))
    };
    let many = [
        Batch::new(random_lengths(70_000, 0..=2), 1),
        Batch::new([1, 70_000], 1),
    ];
    Entry {
        typical: both(Batch::uneven()).into(),
        edges: many
            .into_iter()
            .chain(Batch::empties())
            .flat_map(both)
            .chain([0, 3].map(|length| call(Padded::cut(Batch::uneven(), length))))
            .collect(),
        ..entry
    }
}

fn kernel_cases(call: impl Fn(Padded) -> Case) -> Vec<Case> {
    let case = |(spare, batch)| {
        let case = call(Padded::roomy(batch, spare)).with("x", |x| x.with_specials(50));
        let case = case.with("y", |y| y.with_specials(50));
        if spare == 0 {
            case
        } else {
            case.mostly_on_gpu()
        }
    };
    let cut = Batch::for_copying().map(|batch| call(Padded::cut(batch, 5)).on_gpu());
    Batch::for_copying()
        .into_iter()
        .enumerate()
        .map(case)
        .chain(cut)
        .collect()
}

fn benchmarks(scale: Scale, direction: &str, call: impl Fn(Padded) -> Case) -> Vec<Benchmark> {
    let ((even_name, even), (name, uneven)) = (Batch::in_32s(scale), Batch::in_sentences(scale));
    vec![
        Main.of(
            format!("{even_name}, {direction} length 40"),
            call(Padded::roomy(even, 8)),
        ),
        Awkward.of(
            name,
            call(Padded {
                length: Some(80),
                batch: uneven,
            }),
        ),
    ]
}

/// A batch, and the length that it is padded to if that is not its longest segment's. A shorter
/// one asks for truncation.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Padded {
    length: Option<usize>,
    #[serde(flatten)]
    batch: Batch,
}

impl Padded {
    fn tight(batch: Batch) -> Self {
        Self {
            length: None,
            batch,
        }
    }

    fn roomy(batch: Batch, spare: usize) -> Self {
        Self {
            length: Some(batch.longest() + spare),
            batch,
        }
    }

    fn cut(batch: Batch, length: usize) -> Self {
        Self {
            length: Some(length),
            batch,
        }
    }

    fn is_truncated(&self) -> bool {
        self.length() < self.batch.longest()
    }

    fn pad(
        &self,
        on: &KernelContext,
        x: &TensorHandle,
        segments: &DeviceSegments,
        value: f64,
    ) -> Launched {
        let length = self.length();
        Ok(vec![match self.is_truncated() {
            true => kernels::copy_rows(on, x, segments, RowCopy::Pad { length, value })?,
            false => kernels::pad(on, x, segments, length, value)?,
        }])
    }

    fn unpad(&self, on: &KernelContext, x: &TensorHandle, segments: &DeviceSegments) -> Launched {
        Ok(vec![match self.is_truncated() {
            true => kernels::copy_rows(on, x, segments, RowCopy::Unpad)?,
            false => kernels::unpad(on, x, segments)?,
        }])
    }

    fn drawn() -> impl Strategy<Value = Self> {
        (Batch::drawn(), 0..=3usize).prop_map(|(batch, spare)| Self::roomy(batch, spare))
    }

    fn length(&self) -> usize {
        self.length.unwrap_or_else(|| self.batch.longest())
    }

    fn shape(&self) -> [usize; 3] {
        [self.batch.lengths.len(), self.length(), self.batch.width]
    }

    /// The cost of padding, and that of unpadding, which need not read the padding.
    fn costs(&self, dtype: DType) -> [Cost; 2] {
        let (rows, slots) = (self.batch.rows(), self.batch.lengths.len() * self.length());
        [slots, rows].map(|written| self.batch.moving(rows + written, dtype))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Pad {
    value: f64,
    /// Whether `padding_mask` is called too.
    mask: bool,
    #[serde(flatten)]
    padded: Padded,
}

impl Op for Pad {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.padded.batch.packed_shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        let shape = self.padded.shape();
        let mask = self.mask.then(|| Operand::index("mask", &shape[..2]));
        [Operand::new("y", &shape)]
            .into_iter()
            .chain(mask)
            .collect()
    }

    fn function(&self, device: &Device) -> Function {
        let (segments, length) = (self.padded.batch.segments(device), self.padded.length);
        let (options, mask) = (PadOptions::new().with_value(self.value), self.mask);
        let options = length.map_or(options, |length| options.with_length(length));
        let (length, truncated) = (self.padded.length(), self.padded.is_truncated());
        let options = options.with_truncation(truncated);
        let padding_mask = match truncated {
            true => burn_kindling::padding_mask_truncated,
            false => burn_kindling::padding_mask,
        };
        Function::new(move |inputs| {
            let [x] = unpack(inputs);
            let padded = burn_kindling::pad(x.float(), &segments, options);
            let mask = mask.then(|| padding_mask(&segments, length).into());
            [padded.into()].into_iter().chain(mask).collect()
        })
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let (lengths, length) = (&self.padded.batch.lengths, self.padded.length());
        let padded = oracle::pad(&inputs[0], lengths, length, self.value);
        let mask = oracle::padding_mask(lengths, length);
        Outcome::new([padded, mask], [oracle::unpad(&incoming[0], lengths)])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let (batch, length, value) = (&self.padded.batch, self.padded.length(), self.value);
        let gathered = Function::unary(batch.stock_pad(length, value, device));
        let mut versions = Baseline::new("gather and mask", gathered).gathering(dtype);
        if let [run @ [count, len, width]] = batch.runs()[..] {
            let joined = Function::unary(move |x: Tensor<2>| {
                let (shape, like_x) = ([count, length - len, width], (&x.device(), x.dtype()));
                // Fusion compiles zeros into its kernel, and must pass any other value as a scalar.
                let filler = match value {
                    0.0 => Tensor::zeros(shape, like_x),
                    _ => Tensor::full(shape, value, like_x),
                };
                Tensor::cat(vec![x.reshape(run), filler], 1)
            });
            versions.push(Baseline::new("reshape and cat", joined));
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let (segments, length) = (
            on.segments(&self.padded.batch.lengths),
            self.padded.length(),
        );
        let mask = match self.padded.is_truncated() {
            true => kernels::truncated_padding_mask,
            false => kernels::padding_mask,
        };
        let mut outputs = self.padded.pad(on, &inputs[0], &segments, self.value)?;
        outputs.push(mask(on, &segments, length, u32::elem_type_native())?);
        Ok(outputs)
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.padded.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            self.padded.unpad(on, &grad, &segments)
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        self.padded.costs(dtype)
    }

    fn is_linear(&self) -> bool {
        self.value == 0.0
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        Some(Box::new(Unpad {
            padded: self.padded.clone(),
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Unpad {
    #[serde(flatten)]
    padded: Padded,
}

impl Op for Unpad {
    fn inputs(&self) -> Vec<Operand> {
        vec![Operand::new("x", &self.padded.shape())]
    }

    fn outputs(&self) -> Vec<Operand> {
        vec![Operand::new("y", &self.padded.batch.packed_shape())]
    }

    fn function(&self, device: &Device) -> Function {
        let unpad = match self.padded.is_truncated() {
            true => burn_kindling::unpad_truncated,
            false => burn_kindling::unpad,
        };
        self.padded.batch.function(device, unpad)
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let lengths = &self.padded.batch.lengths;
        let of_x = oracle::pad(&incoming[0], lengths, self.padded.length(), 0.0);
        Outcome::new([oracle::unpad(&inputs[0], lengths)], [of_x])
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        let batch = &self.padded.batch;
        let gathered = Function::unary(batch.stock_unpad(self.padded.length(), device));
        let mut versions = Baseline::new("gather", gathered).gathering(dtype);
        if let [[count, len, width]] = batch.runs()[..] {
            let sliced = move |x: Tensor<3>| x.narrow(1, 0, len).reshape([count * len, width]);
            versions.push(Baseline::new("slice", Function::unary(sliced)));
        }
        versions
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        self.padded
            .unpad(on, &inputs[0], &on.segments(&self.padded.batch.lengths))
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let segments = on.segments(&self.padded.batch.lengths);
        Backward::found(vec![], move |[grad]| {
            self.padded.pad(on, &grad, &segments, 0.0)
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let [padding, unpadding] = self.padded.costs(dtype);
        [unpadding, padding]
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        Some(Box::new(Pad {
            value: 0.0,
            mask: false,
            padded: self.padded.clone(),
        }))
    }
}
