//! The examples of the crate as a whole and its ops on dense tensors.

use kindling_kernels::{KernelError, Launcher, TensorHandle};

use crate::Outcome;

fn adamw_step_example() {
    use kindling_kernels::adamw;
    /// The first two steps, with the same gradient.
    fn two_steps(
        launcher: &Launcher,
        weight: TensorHandle,
        grad: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let mut step = adamw::Step {
            rate: 1e-3,
            weight_decay: 0.01,
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            number: 1,
        };
        let [weight, m, v] = adamw::step(launcher, weight, grad, [None, None], &step)?;
        step.number += 1;
        let [weight, ..] = adamw::step(launcher, weight, grad, [Some(&m), Some(&v)], &step)?;
        Ok(weight)
    }
}

fn elementwise_backward_example() {
    use kindling_kernels::elementwise;
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    /// The gradients of `x * y`. That of `y` is summed over the dims that it was repeated along.
    fn gradients(
        launcher: &Launcher,
        x: &TensorHandle,
        y: &TensorHandle,
        grad: TensorHandle,
    ) -> Result<[Option<TensorHandle>; 3], KernelError> {
        let formula = Formula::new(BinaryOp::Mul);
        let _product = elementwise::forward(launcher, &formula, x.clone(), Some(y), None)?;
        let wanted = [Some(&x.shape()[..]), Some(&y.shape()[..]), None];
        elementwise::backward(launcher, &formula, [Some(x), Some(y)], wanted, grad)
    }
}

#[test]
fn formula_new_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    // `max(x - 1, 0)`
    let mut formula = Formula::new(BinaryOp::Sub);
    formula.constant = 1.0;
    formula.then = Some((BinaryOp::Max, 0.0));
    assert_eq!(formula.output_shape(&[2, 3], None)?, [2, 3]);
    Ok(())
}

#[test]
fn formula_output_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    let mut formula = Formula::new(BinaryOp::Add);
    assert_eq!(formula.output_shape(&[2, 1], Some(&[1, 3]))?, [2, 3]);
    assert!(formula.output_shape(&[2, 3], Some(&[3])).is_err());
    formula.dim = 1;
    assert_eq!(formula.output_shape(&[2, 3], Some(&[3]))?, [2, 3]);
    Ok(())
}

#[test]
fn formula_backward_reads_example() {
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    // The slope of `x * y` by `x` is `y`, so `x` need not be kept.
    assert_eq!(
        Formula::new(BinaryOp::Mul).backward_reads([true, false]),
        [false, true]
    );
    assert_eq!(
        Formula::new(BinaryOp::Add).backward_reads([true, true]),
        [false, false]
    );
}

fn formula_check_supported_example() {
    use cubecl::prelude::*;
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    /// False on wgpu.
    fn has_f64_powers(launcher: &Launcher) -> bool {
        let formula = Formula::new(BinaryOp::Pow);
        formula
            .check_supported(launcher, f64::elem_type_native())
            .is_ok()
    }
}

fn elementwise_forward_example() {
    use kindling_kernels::elementwise;
    use kindling_kernels::elementwise::{BinaryOp, Formula};
    /// `x * scale + bias`, for `x` of `[batch, channels, length]` and the others of `[channels]`.
    fn scale_and_shift(
        launcher: &Launcher,
        x: TensorHandle,
        scale: &TensorHandle,
        bias: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let mut formula = Formula::new(BinaryOp::Mul);
        formula.dim = 1;
        elementwise::forward(launcher, &formula, x, Some(scale), Some(bias))
    }
}

#[test]
fn launches_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::{launches, maxout};
    let before = launches();
    // Working out a shape launches nothing.
    maxout::output_shape(&[5, 12], 3)?;
    assert_eq!(launches() - before, 0);
    Ok(())
}

fn launcher_new_example() {
    use cubecl::prelude::*;
    use kindling_kernels::mish;
    fn activate(client: &Client, x: TensorHandle) -> Result<TensorHandle, KernelError> {
        mish::forward(&Launcher::new(client), x, mish::SATURATION)
    }
}

fn launcher_with_max_units_example() {
    use cubecl::prelude::*;
    /// Its cubes have at most 32 units.
    fn small_cubes(client: &Client) -> Launcher<'_> {
        Launcher::new(client).with_max_units(48)
    }
}

fn launcher_with_max_vector_width_example() {
    use cubecl::prelude::*;
    fn without_vectors(client: &Client) -> Launcher<'_> {
        Launcher::new(client).with_max_vector_width(1)
    }
}

fn launcher_with_planes_example() {
    use cubecl::prelude::*;
    fn without_shuffles(client: &Client) -> Launcher<'_> {
        Launcher::new(client).with_planes(false)
    }
}

fn launcher_with_wide_addresses_example() {
    use cubecl::prelude::*;
    /// Runs the kernels of huge tensors on small ones.
    fn as_if_huge(client: &Client) -> Launcher<'_> {
        Launcher::new(client).with_wide_addresses()
    }
}

fn launcher_check_addressable_example() {
    fn has_64_bit_indices(launcher: &Launcher) -> bool {
        launcher.check_addressable(1 << 33).is_ok()
    }
}

fn crate_root_example() -> Outcome {
    use cubecl::Device;
    use cubecl::device::WgpuDeviceKind;
    use cubecl::prelude::*;
    use kindling_kernels::ragged::{Pooling, SegmentTable, pool};

    let client = Device::wgpu(WgpuDeviceKind::DefaultDevice)?.client();

    // Two rows and then one, each of width 2.
    let segments = SegmentTable::new(&[2, 1]).unwrap().upload(&client);
    let buffer = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    let x = TensorHandle::new_contiguous([3, 2], buffer, f32::elem_type_native());

    let means = pool(&Launcher::new(&client), &x, &segments, Pooling::Mean)?;

    // This result is row-major. Others may follow their input's layout, so check the strides.
    assert_eq!(means.strides()[..], [2, 1]);
    let bytes = client.read_one(means.handle)?;
    assert_eq!(f32::from_bytes(&bytes), [2.0, 3.0, 5.0, 6.0]);
    Ok(())
}

#[test]
fn maxout_output_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::maxout;
    assert_eq!(maxout::output_shape(&[5, 12], 3)?, [5, 4]);
    assert!(maxout::output_shape(&[5, 12], 5).is_err());
    Ok(())
}

#[test]
fn maxout_input_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::maxout;
    assert_eq!(maxout::input_shape(&[5, 4], 3)?, [5, 12]);
    Ok(())
}

fn maxout_forward_example() {
    use kindling_kernels::maxout;
    /// Turns `[1, 4, 3, 2]` into `[4, 3]`.
    fn larger_of_pairs(launcher: &Launcher, x: &TensorHandle) -> Result<TensorHandle, KernelError> {
        maxout::forward(launcher, x, 2)
    }
}

fn maxout_forward_with_indices_example() {
    use cubecl::prelude::*;
    use kindling_kernels::maxout;
    /// Turns `[1, 4, 3, 2]` into `[4, 3]` and `[1, 0]`.
    fn larger_of_pairs(
        launcher: &Launcher,
        x: &TensorHandle,
    ) -> Result<(TensorHandle, TensorHandle), KernelError> {
        maxout::forward_with_indices(launcher, x, 2, u32::elem_type_native())
    }
}

fn maxout_backward_example() {
    use cubecl::prelude::*;
    use kindling_kernels::maxout;
    /// With `x` of `[1, 4, 3, 2]`, turns a `grad` of `[5, 6]` into `[0, 5, 6, 0]`.
    fn gradient(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        let (_, winners) = maxout::forward_with_indices(launcher, x, 2, u32::elem_type_native())?;
        maxout::backward(launcher, &winners, grad, 2)
    }
}

fn mish_forward_example() {
    use kindling_kernels::mish;
    /// Turns `[-1, 0, 1]` into about `[-0.303, 0, 0.865]`.
    fn activate(launcher: &Launcher, x: TensorHandle) -> Result<TensorHandle, KernelError> {
        mish::forward(launcher, x, mish::SATURATION)
    }
}

fn mish_backward_example() {
    use kindling_kernels::mish;
    fn both_passes(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: TensorHandle,
    ) -> Result<[TensorHandle; 2], KernelError> {
        // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
        let y = mish::forward(launcher, x.clone(), mish::SATURATION)?;
        Ok([y, mish::backward(launcher, x, grad, mish::SATURATION)?])
    }
}

fn norm_backward_example() {
    use cubecl::prelude::*;
    use kindling_kernels::norm;
    use kindling_kernels::norm::{Activation, NormGrads, NormInputs, NormSpec};
    /// Every gradient, for `x` of `[rows, 3 * width]` and `grad` of `[rows, width]`.
    fn gradients(
        launcher: &Launcher,
        x: &TensorHandle,
        inputs: NormInputs,
        beta: &TensorHandle,
        grad: &TensorHandle,
    ) -> Result<NormGrads, KernelError> {
        let spec = NormSpec::new(Activation::Maxout { pieces: 3 });
        let index = u32::elem_type_native();
        let (_, picks) = norm::forward_with_picks(launcher, x, inputs, beta, None, &spec, index)?;
        // The same `inputs`, seed included, make the same values drop out.
        norm::backward(
            launcher,
            &picks.values,
            Some(&picks.pieces),
            inputs,
            grad,
            &spec,
            [true; 2],
        )
    }
}

fn norm_forward_example() {
    use kindling_kernels::norm;
    use kindling_kernels::norm::{Activation, NormInputs, NormSpec};
    /// `layer_norm(mish(x + bias))`, for `x` of `[rows, width]` and parameters of `[width]`.
    fn mish_norm(
        launcher: &Launcher,
        x: &TensorHandle,
        [bias, gamma, beta]: [&TensorHandle; 3],
    ) -> Result<TensorHandle, KernelError> {
        let inputs = NormInputs {
            bias,
            gamma,
            seed: None,
        };
        norm::forward(
            launcher,
            x,
            inputs,
            beta,
            None,
            &NormSpec::new(Activation::Mish),
        )
    }
}

fn norm_forward_with_picks_example() {
    use cubecl::prelude::*;
    use kindling_kernels::norm;
    use kindling_kernels::norm::{Activation, NormInputs, NormSpec, Picks};
    /// From `[rows, 3 * width]`, gives `[rows, width]` and picks that let `x` be dropped.
    fn maxout_norm(
        launcher: &Launcher,
        x: &TensorHandle,
        inputs: NormInputs,
        beta: &TensorHandle,
    ) -> Result<(TensorHandle, Picks), KernelError> {
        let spec = NormSpec::new(Activation::Maxout { pieces: 3 });
        norm::forward_with_picks(
            launcher,
            x,
            inputs,
            beta,
            None,
            &spec,
            u32::elem_type_native(),
        )
    }
}

#[test]
fn activation_pieces_example() {
    use kindling_kernels::norm::Activation;
    assert_eq!(Activation::Maxout { pieces: 3 }.pieces(), 3);
    assert_eq!(Activation::Mish.pieces(), 1);
}

#[test]
fn norm_spec_new_example() {
    use kindling_kernels::norm::{Activation, NormSpec};
    let spec = NormSpec::new(Activation::Mish);
    assert_eq!((spec.epsilon, spec.dropout), (1e-5, 0.0));
}

#[test]
fn norm_spec_output_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::norm::{Activation, NormSpec};
    let spec = NormSpec::new(Activation::Maxout { pieces: 3 });
    assert_eq!(spec.output_shape(&[5, 24])?, [5, 8]);
    Ok(())
}

fn col2im_example() {
    use kindling_kernels::patches::{Geometry, col2im, im2col};
    /// Multiplies each pixel by the number of patches that it is in.
    fn unfold_and_fold(
        launcher: &Launcher,
        images: &TensorHandle,
        geometry: &Geometry,
    ) -> Result<TensorHandle, KernelError> {
        let columns = im2col(launcher, images, geometry, 0.0)?;
        col2im(launcher, &columns, geometry)
    }
}

#[test]
fn window_with_same_padding_example() {
    use kindling_kernels::patches::Window;
    let window = Window {
        kernel: 4,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    assert_eq!(window.with_same_padding(8).padding, [1, 2]);
}

#[test]
fn geometry_new_example() {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    assert!(Geometry::new([4, 6], [window; 2]).is_ok());
    // Three taps do not fit a height of two.
    assert!(Geometry::new([2, 6], [window; 2]).is_err());
}

#[test]
fn geometry_size_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    let geometry = Geometry::new([4, 6], [window; 2])?;
    assert_eq!(geometry.size(), [4, 6]);
    Ok(())
}

#[test]
fn geometry_windows_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    let geometry = Geometry::new(
        [4, 6],
        [
            window,
            Window {
                stride: 2,
                ..window
            },
        ],
    )?;
    assert_eq!(geometry.windows().map(|window| window.stride), [1, 2]);
    Ok(())
}

#[test]
fn geometry_positions_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    let geometry = Geometry::new([4, 6], [window; 2])?;
    assert_eq!(geometry.positions(), [2, 4]);
    Ok(())
}

#[test]
fn geometry_columns_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    let geometry = Geometry::new([4, 6], [window; 2])?;
    // Two channels of 9 taps, at 2 by 4 positions.
    assert_eq!(geometry.columns_shape(&[5, 2, 4, 6])?, [5, 18, 8]);
    Ok(())
}

#[test]
fn geometry_images_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::patches::{Geometry, Window};
    let window = Window {
        kernel: 3,
        stride: 1,
        dilation: 1,
        padding: [0, 0],
    };
    let geometry = Geometry::new([4, 6], [window; 2])?;
    assert_eq!(geometry.images_shape(&[5, 18, 8])?, [5, 2, 4, 6]);
    Ok(())
}

fn im2col_example() {
    use kindling_kernels::patches::{Geometry, Window, im2col};
    /// Turns `[batch, 3, 8, 8]` into `[batch, 27, 64]`, ready for a convolution's matmul.
    fn unfold(launcher: &Launcher, images: &TensorHandle) -> Result<TensorHandle, KernelError> {
        let window = Window {
            kernel: 3,
            stride: 1,
            dilation: 1,
            padding: [1, 1],
        };
        im2col(launcher, images, &Geometry::new([8, 8], [window; 2])?, 0.0)
    }
}
