//! Unfolding and folding signals, images and volumes.

mod baselines;
pub mod oracle;

use std::array;

use burn_kindling::PatchOptions;
use kindling_kernels::patches::{self as kernels, Geometry, Window};
use proptest::array::uniform2;
use proptest::collection::vec;
use serde_json::json;

use self::oracle::Patches;
use crate::prelude::*;

pub(crate) fn im2col() -> Entry {
    Entry {
        repeats: Box::new(|rows| {
            vec![
                Patching::new(
                    false,
                    &[rows / 8, 1, 8, 8],
                    Patches::square(3, 1, 1, 0),
                    0.0,
                )
                .into(),
            ]
        }),
        ..entry(["im2col1d", "im2col", "im2col3d"], false)
    }
}

pub(crate) fn col2im() -> Entry {
    let mut entry = entry(["col2im1d", "col2im", "col2im3d"], true);
    // Its two kernels are those of `im2col`, the other way round.
    entry.kernels = vec![entry.kernels.remove(0).mostly_on_gpu()];
    entry
}

/// `names` are the public functions for one, two and three dims.
fn entry(names: [&'static str; 3], folds: bool) -> Entry {
    let call = move |images: &[usize], patches, value| {
        Case::from(Patching::new(folds, images, patches, value))
    };
    let plain = |dims| Patches::cubic(dims, [3, 1, 1, 1]);
    let viewed = |case: Case| {
        if folds {
            case
        } else {
            case.with("x", Operand::transposed)
        }
    };
    // The odd unit of padding comes last, and no padding is below zero.
    let same = Patching {
        same_padding: true,
        ..Patching::new(
            folds,
            &[1, 2, 5, 8],
            Patches::of([4, 1], [2, 3], [1, 1], [[1, 2], [0, 0]]),
            1.5,
        )
    };
    let uneven_volume = Patches::of([3, 2, 2], [2, 1, 2], [1, 2, 1], [[2, 1], [0, 1], [1, 0]]);
    let edges = [
        call(
            &[2, 3, 7, 9],
            Patches::of([2, 3], [3, 2], [2, 1], [[0, 3], [2, 1]]),
            1.5,
        ),
        same.into(),
        call(&[0, 2, 4, 4], plain(2), 1.5),
        call(
            &[2, 1, 0, 4],
            Patches::of([3; 2], [1; 2], [1; 2], [[2, 2], [1, 1]]),
            1.5,
        ),
        call(&[2, 3, 11], Patches::of([3], [2], [2], [[4, 1]]), 1.5),
        call(&[2, 2, 5, 3, 3], uneven_volume.clone(), 1.5),
        call(&[2, 1, 0, 3, 3], uneven_volume.clone(), 1.5).on_gpu(),
    ];
    let special = |images: &[usize], patches| {
        let case = call(images, patches, -2.5).with("x", |x| x.with_specials(60));
        case.with("y", |y| y.with_specials(300))
    };
    let transposed = Variant(DType::F32, Layout::Transposed, Force::Nothing);
    let compared = [
        (&[2, 3, 9, 12][..], plain(2)),
        (
            &[2, 3, 9, 12],
            Patches::of([2, 3], [2, 3], [1, 1], [[0, 0], [0, 0]]),
        ),
        (
            &[2, 3, 9, 12],
            Patches::of([3, 2], [2, 1], [2, 3], [[2, 2], [1, 1]]),
        ),
        (&[2, 3, 17], Patches::of([3], [2], [2], [[3, 3]])),
        (
            &[2, 3, 6, 5, 7],
            Patches::of([2, 3, 2], [2, 1, 3], [3, 1, 2], [[1, 1], [0, 0], [2, 2]]),
        ),
    ];
    Entry {
        draws: 3,
        typical: vec![viewed(call(&[2, 2, 4, 8], plain(2), 1.5))],
        edges: edges.map(viewed).into(),
        kernels: vec![
            special(&[2, 3, 5, 16], plain(2)),
            special(
                &[1, 2, 9, 16],
                Patches::of([4, 5], [2, 2], [1, 2], [[2, 0], [4, 3]]),
            )
            .mostly_on_gpu(),
            special(
                &[1, 2, 6, 7],
                Patches::of([2, 2], [3, 3], [2, 1], [[0, 1], [0, 0]]),
            )
            .mostly_on_gpu(),
            // Channels that do not fill their last group, where units take several side by side.
            special(
                &[2, 11, 3, 8],
                Patches::of([2, 3], [1, 1], [1, 1], [[0, 1], [1, 1]]),
            )
            .quick_in(&[Variant::PADDED, transposed]),
            // Too wide to unroll.
            special(
                &[3, 1, 2, 140],
                Patches::of([1, 130], [1, 3], [1, 1], [[0, 0], [2, 0]]),
            )
            .mostly_on_gpu(),
            special(&[2, 3, 16], plain(1)).mostly_on_gpu(),
            special(&[2, 4, 5, 3, 8], uneven_volume).quick_in(&[Variant::PADDED, transposed]),
            special(&[1, 2, 7, 2, 4], Patches::cubic(3, [2, 2, 3, 1])).on_gpu(),
        ],
        examples: vec![
            (names[1], call(&[2, 4, 12, 12], plain(2), 0.0)),
            (names[0], call(&[2, 4, 400], plain(1), 0.0)),
            (names[2], call(&[2, 3, 4, 4, 4], plain(3), 0.0)),
        ],
        conformance: compared
            .map(|(images, patches)| call(images, patches, 0.0))
            .into(),
        benchmarks: Box::new(move |scale| {
            let usual = |patches| call(&scale.pick([64, 64, 56, 56], [2, 4, 8, 8]), patches, 0.0);
            let stem = call(
                &scale.pick([128, 3, 224, 224], [2, 3, 8, 8]),
                Patches::square(7, 2, 1, 3),
                0.0,
            );
            let channels_last = usual(plain(2)).with("x", |x| x.stored(Storage::ChannelsLast));
            let signals = scale.pick([32, 128, 4096], [2, 4, 32]);
            let volumes = scale.pick([4, 16, 16, 56, 56], [2, 2, 4, 4, 4]);
            vec![
                Main.of("64x64x56x56, 3x3, padding 1", usual(plain(2))),
                Awkward.of("128x3x224x224, 7x7, stride 2", stem),
                Awkward.of(
                    "64x64x56x56, 3x3, dilation 2",
                    usual(Patches::square(3, 1, 2, 2)),
                ),
                Awkward.of("64x64x56x56, 3x3, channels-last", channels_last),
                Main.of(
                    "32x128x4096, 5, padding 2",
                    call(&signals, Patches::cubic(1, [5, 1, 1, 2]), 0.0),
                ),
                Main.of(
                    "4x16x16x56x56, 3x3x3, padding 1",
                    call(&volumes, plain(3), 0.0),
                ),
            ]
        }),
        implied: json!({ "folds": folds }),
        ..Entry::new(drawn(folds))
    }
}

fn drawn(folds: bool) -> impl Strategy<Value = Patching> {
    let axis = |longest: usize, widest: usize| {
        (
            1..=longest,
            1..=widest,
            1..=3usize,
            1..=2usize,
            uniform2(0..widest),
        )
    };
    let outer_axes =
        prop_oneof![1 => vec(axis(1, 1), 0), 2 => vec(axis(9, 4), 1), 1 => vec(axis(4, 2), 2)];
    let drawn = (
        [1..=2usize, 1..=4],
        outer_axes,
        axis(20, 4),
        select(&[0.0, 1.5]),
    );
    drawn.prop_map(move |(planes, outer_axes, width, value)| {
        let (mut images, mut patches) = (planes.to_vec(), Patches::cubic(0, [0; 4]));
        for (size, kernel, stride, dilation, padding) in outer_axes.into_iter().chain([width]) {
            // Grown until one patch fits.
            let reach = (kernel - 1) * dilation + 1;
            images.push(reach.saturating_sub(padding[0] + padding[1]).max(size));
            patches.kernel.push(kernel);
            patches.stride.push(stride);
            patches.dilation.push(dilation);
            patches.padding.push(padding);
        }
        Patching::new(folds, &images, patches, value)
    })
}

impl Patches {
    /// These numbers along each of `N` axes.
    pub fn of<const N: usize>(
        kernel: [usize; N],
        stride: [usize; N],
        dilation: [usize; N],
        padding: [[usize; 2]; N],
    ) -> Self {
        Self {
            kernel: kernel.into(),
            stride: stride.into(),
            dilation: dilation.into(),
            padding: padding.into(),
        }
    }

    /// The same along both axes of an image, and on every side.
    pub fn square(kernel: usize, stride: usize, dilation: usize, padding: usize) -> Self {
        Self::cubic(2, [kernel, stride, dilation, padding])
    }

    fn cubic(dims: usize, [kernel, stride, dilation, padding]: [usize; 4]) -> Self {
        Self {
            kernel: vec![kernel; dims],
            stride: vec![stride; dims],
            dilation: vec![dilation; dims],
            padding: vec![[padding; 2]; dims],
        }
    }

    /// The options that ask the public functions for these patches, which have `N` axes.
    pub fn options<const N: usize>(&self) -> PatchOptions<N> {
        PatchOptions::new(unpack(self.kernel.clone()))
            .with_stride(unpack(self.stride.clone()))
            .with_dilation(unpack(self.dilation.clone()))
            .with_padding_sides(unpack(self.padding.clone()))
    }

    /// These patches as the kernels take them, on images of `size`.
    pub fn geometry<const N: usize>(&self, size: [usize; N]) -> Geometry {
        let windows = array::from_fn(|axis| Window {
            kernel: self.kernel[axis],
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: self.padding[axis],
        });
        Geometry::along(size, windows).expect("a patch fits")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Patching {
    /// Whether this is `col2im`.
    folds: bool,
    images: Vec<usize>,
    #[serde(flatten)]
    patches: Patches,
    #[serde(default)]
    pad_value: f64,
    /// Whether the public function is left to work out the padding.
    #[serde(skip)]
    same_padding: bool,
}

impl Patching {
    fn new(folds: bool, images: &[usize], patches: Patches, pad_value: f64) -> Self {
        Self {
            folds,
            images: images.into(),
            patches,
            pad_value,
            same_padding: false,
        }
    }

    fn dims(&self) -> usize {
        self.images.len() - 2
    }

    fn size<const N: usize>(&self) -> [usize; N] {
        unpack(self.images[2..].to_vec())
    }

    fn columns(&self) -> [usize; 3] {
        self.patches.columns(&self.images)
    }

    fn reversed(&self) -> Self {
        Self::new(!self.folds, &self.images, self.patches.clone(), 0.0)
    }

    /// This call of one of a pair of public functions.
    fn calling<const N: usize, const D: usize>(
        &self,
        unfold: fn(Tensor<D>, PatchOptions<N>) -> Tensor<3>,
        fold: fn(Tensor<3>, [usize; N], PatchOptions<N>) -> Tensor<D>,
    ) -> Function {
        let (mut options, size) = (
            self.patches.options().with_pad_value(self.pad_value),
            self.size(),
        );
        if self.same_padding {
            options = options.with_same_padding();
        }
        if self.folds {
            Function::unary(move |columns| fold(columns, size, options.clone()))
        } else {
            Function::unary(move |images| unfold(images, options.clone()))
        }
    }
}

impl Op for Patching {
    fn inputs(&self) -> Vec<Operand> {
        let columns = self.columns();
        vec![Operand::new(
            "x",
            if self.folds {
                &columns[..]
            } else {
                &self.images
            },
        )]
    }

    fn outputs(&self) -> Vec<Operand> {
        let columns = self.columns();
        vec![Operand::new(
            "y",
            if self.folds {
                &self.images[..]
            } else {
                &columns
            },
        )]
    }

    fn function(&self, _: &Device) -> Function {
        match self.dims() {
            1 => self.calling(burn_kindling::im2col1d, burn_kindling::col2im1d),
            2 => self.calling(burn_kindling::im2col, burn_kindling::col2im),
            _ => self.calling(burn_kindling::im2col3d, burn_kindling::col2im3d),
        }
    }

    fn oracle(&self, inputs: &[Array], incoming: &[Array]) -> Outcome {
        let fold = |columns| self.patches.col2im(columns, &self.images);
        if self.folds {
            Outcome::new([fold(&inputs[0])], [self.patches.im2col(&incoming[0], 0.0)])
        } else {
            Outcome::new(
                [self.patches.im2col(&inputs[0], self.pad_value)],
                [fold(&incoming[0])],
            )
        }
    }

    fn baselines(&self, device: &Device, dtype: DType) -> Vec<Baseline> {
        if self.folds {
            self.stock_folds(device, dtype)
        } else {
            self.stock_unfolds(device, dtype)
        }
    }

    fn forward_kernels(&self, on: &KernelContext, inputs: Vec<TensorHandle>) -> Launched {
        let geometry =
            with_rank!(self.dims(), N in [1, 2, 3] => self.patches.geometry(self.size::<N>()));
        Ok(vec![match self.folds {
            true => kernels::col2im(on, &inputs[0], &geometry)?,
            false => kernels::im2col(on, &inputs[0], &geometry, self.pad_value)?,
        }])
    }

    fn backward_kernels<'a>(
        &'a self,
        on: &'a KernelContext,
        _: Vec<TensorHandle>,
    ) -> Result<Option<Backward<'a>>, KernelError> {
        let adjoint = self.reversed();
        Backward::found(vec![], move |[grad]| {
            adjoint.forward_kernels(on, vec![grad])
        })
    }

    fn cost(&self, _: &KernelContext, dtype: DType) -> [Cost; 2] {
        let elements =
            self.images.iter().product::<usize>() + self.columns().iter().product::<usize>();
        [Cost::moving(elements * dtype.size()); 2]
    }

    fn is_linear(&self) -> bool {
        self.folds || self.pad_value == 0.0
    }

    fn adjoint(&self) -> Option<Box<dyn Op>> {
        Some(Box::new(self.reversed()))
    }
}
