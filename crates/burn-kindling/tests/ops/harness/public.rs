//! Running a public function, forward and backward.

use burn::tensor::{DType, Device, Tensor};
use kindling_catalogue::{AnyTensor, Operand, Storage, Tier, each_rank};

use super::{Array, FLOATS, assert_close, devices, download, random, runs, supported, upload};

/// One device and type to run an op in.
#[derive(Clone, Debug)]
pub struct Setting {
    pub device: Device,
    pub dtype: DType,
}

/// Each of `dtypes` on each device.
pub fn settings(dtypes: &[DType]) -> Vec<Setting> {
    let on = |device: Device| {
        let dtypes = supported(&device, dtypes).into_iter();
        dtypes.map(move |dtype| Setting {
            device: device.clone(),
            dtype,
        })
    };
    devices().into_iter().flat_map(on).collect()
}

pub fn in_f32() -> Vec<Setting> {
    settings(&[DType::F32])
}

pub fn in_all_floats() -> Vec<Setting> {
    settings(&FLOATS)
}

/// The same values, from ops that checkpointing runs again. An empty tensor is left alone: if Fusion
/// merged its ops with another's, it would skip both.
pub fn recomputable<const D: usize>(leaf: Tensor<D>) -> Tensor<D> {
    if leaf.dims().contains(&0) {
        leaf
    } else {
        leaf.neg().neg()
    }
}

impl Setting {
    pub fn tensor<const D: usize>(&self, array: &Array) -> Tensor<D> {
        upload(array, self.dtype, &self.device)
    }

    /// The result of `op` under autodiff, then the gradient of each input.
    pub fn differentiate<const D: usize, const R: usize, const N: usize>(
        &self,
        checkpointing: bool,
        inputs: [&Array; N],
        grad: &Array,
        op: impl Fn([Tensor<D>; N]) -> Tensor<R>,
    ) -> (Array, [Array; N]) {
        let device = self.device.clone().autodiff();
        let device = if checkpointing {
            device.gradient_checkpointing()
        } else {
            device
        };
        let leaves = inputs.map(|input| upload(input, self.dtype, &device).require_grad());
        // Checkpointing has to rebuild the op's inputs. The product with a tracked weight makes it
        // rebuild the op's output too.
        let output = op(leaves.clone().map(recomputable));
        assert_eq!(output.dtype(), self.dtype);
        let weight: Tensor<R> = upload(grad, self.dtype, &device).require_grad();
        // `backward` starts from ones. A stock `sum` would be tuned afresh for each size and type.
        let grads = (output * weight.clone()).backward();
        let of_leaves = leaves.map(|leaf| download(leaf.grad(&grads).expect("a gradient")));
        (download(weight.grad(&grads).unwrap()), of_leaves)
    }

    /// Checks `op` in inference, and under autodiff with and without checkpointing.
    #[track_caller]
    pub fn expect<const D: usize, const R: usize, const N: usize>(
        &self,
        inputs: [&Array; N],
        op: impl Fn([Tensor<D>; N]) -> Tensor<R>,
        value: &Array,
        grad: &Array,
        input_grads: [&Array; N],
    ) {
        let inferred = download(op(inputs.map(|input| self.tensor(input))));
        assert_close(
            &inferred,
            value,
            self.dtype,
            &format!("{self:?}, inference"),
        );
        for checkpointing in [false, true] {
            let context = format!("{self:?}, checkpointing {checkpointing}");
            let (output, grads) = self.differentiate(checkpointing, inputs, grad, &op);
            assert_close(&output, value, self.dtype, &context);
            for (i, (actual, expected)) in grads.iter().zip(input_grads).enumerate() {
                assert_close(
                    actual,
                    expected,
                    self.dtype,
                    &format!("{context}, gradient {i}"),
                );
            }
        }
    }

    /// Checks an op of one input against the oracle's `value` and `backward`, on a random gradient.
    #[track_caller]
    pub fn agree<const D: usize, const R: usize>(
        &self,
        x: &Array,
        op: impl Fn(Tensor<D>) -> Tensor<R>,
        value: &Array,
        backward: impl Fn(&Array) -> Array,
    ) {
        let grad = random(&value.shape, 99);
        self.expect([x], |[x]| op(x), value, &grad, [&backward(&grad)]);
    }

    /// Checks an op of one input against given numbers, on a gradient of ones.
    #[track_caller]
    pub fn gives<const D: usize, const R: usize>(
        &self,
        x: &Array,
        op: impl Fn(Tensor<D>) -> Tensor<R>,
        value: &Array,
        x_grad: &Array,
    ) {
        self.expect(
            [x],
            |[x]| op(x),
            value,
            &Array::full(&value.shape, 1.0),
            [x_grad],
        );
    }
}

/// The same values, with the first and last dims swapped in memory. Its gradient is a view too.
pub fn transposed_in_memory<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    let swapped = x.swap_dims(0, D - 1);
    let shape = swapped.dims();
    if shape.contains(&0) {
        // There is no memory to rearrange, and `reshape` would read a 0 as "unchanged".
        return swapped.swap_dims(0, D - 1);
    }
    let dense = swapped
        .reshape([shape.iter().product::<usize>()])
        .reshape(shape);
    dense.swap_dims(0, D - 1)
}

/// Those of `settings` that run kernels, with a note that `what` is not tested if none can.
pub fn on_kernels(mut settings: Vec<Setting>, what: &str) -> Vec<Setting> {
    super::cube_device_for(what);
    settings.retain(|setting| burn_kindling::is_accelerated(&setting.device));
    settings
}

/// Those of `settings` that run the cases of `tier`.
pub fn in_tier(tier: Tier, mut settings: Vec<Setting>) -> Vec<Setting> {
    settings.retain(|setting| runs(tier, &setting.device));
    settings
}

/// `tensor`, transposed in memory if `operand` is.
pub fn stored_as(operand: &Operand, tensor: AnyTensor) -> AnyTensor {
    match operand.storage {
        Storage::Transposed => each_rank!(tensor, |x| transposed_in_memory(x)),
        _ => tensor,
    }
}

/// Checks the types and values of what the public function gave.
#[track_caller]
pub fn assert_outputs(
    operands: &[Operand],
    actual: Vec<AnyTensor>,
    expected: &[Array],
    dtype: DType,
    context: &str,
) {
    assert_eq!(actual.len(), operands.len(), "outputs in {context}");
    for (number, (operand, actual)) in operands.iter().zip(actual).enumerate() {
        let declared = operand.dtype(dtype);
        if declared.is_float() {
            assert_eq!(actual.dtype(), declared, "`{}` in {context}", operand.name);
        }
        super::assert_agrees(
            operand,
            &actual.download(),
            &expected[number],
            operand.precision(dtype),
            context,
        );
    }
}

/// `inputs`, with each that has a gradient made a new leaf of autodiff.
pub fn tracked(operands: &[Operand], inputs: Vec<AnyTensor>) -> Vec<AnyTensor> {
    let leaf = |(operand, input): (&Operand, AnyTensor)| {
        if operand.differentiable {
            input.tracked()
        } else {
            input
        }
    };
    operands.iter().zip(inputs).map(leaf).collect()
}
