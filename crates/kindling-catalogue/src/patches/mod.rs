//! Unfolding and folding images.

mod baselines;
pub mod oracle;

use burn_kindling::PatchOptions;
use kindling_kernels::patches::{self as kernels, Geometry, Window};
use proptest::array::uniform2;
use serde_json::json;

use self::oracle::Patches;
use crate::prelude::*;

pub(crate) fn im2col() -> Entry {
    Entry {
        repeats: Box::new(|rows| {
            vec![Patching::new(false, [rows / 8, 1, 8, 8], Patches::square(3, 1, 1, 0), 0.0).into()]
        }),
        ..entry("im2col", false)
    }
}

pub(crate) fn col2im() -> Entry {
    let mut entry = entry("col2im", true);
    // Its two kernels are those of `im2col`, the other way round.
    entry.kernels = vec![entry.kernels.remove(0).mostly_on_gpu()];
    entry
}

fn entry(name: &'static str, folds: bool) -> Entry {
    let call =
        move |images, patches, value| Case::from(Patching::new(folds, images, patches, value));
    let of = |kernel, stride, dilation, padding| Patches {
        kernel,
        stride,
        dilation,
        padding,
    };
    let plain = Patches::square(3, 1, 1, 1);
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
            [1, 2, 5, 8],
            of([4, 1], [2, 3], [1, 1], [[1, 2], [0, 0]]),
            1.5,
        )
    };
    let edges = [
        call(
            [2, 3, 7, 9],
            of([2, 3], [3, 2], [2, 1], [[0, 3], [2, 1]]),
            1.5,
        ),
        same.into(),
        call([0, 2, 4, 4], plain, 1.5),
        call(
            [2, 1, 0, 4],
            Patches {
                padding: [[2, 2], [1, 1]],
                ..plain
            },
            1.5,
        ),
    ];
    let special = |images, patches| {
        let case = call(images, patches, -2.5).with("x", |x| x.with_specials(60));
        case.with("y", |y| y.with_specials(300))
    };
    let compared = [
        plain,
        of([2, 3], [2, 3], [1, 1], [[0, 0], [0, 0]]),
        of([3, 2], [2, 1], [2, 3], [[2, 2], [1, 1]]),
    ];
    Entry {
        draws: 2,
        typical: vec![viewed(call([2, 2, 4, 8], plain, 1.5))],
        edges: edges.map(viewed).into(),
        kernels: vec![
            special([2, 3, 5, 16], plain),
            special([1, 2, 9, 16], of([4, 5], [2, 2], [1, 2], [[2, 0], [4, 3]])).mostly_on_gpu(),
            special([1, 2, 6, 7], of([2, 2], [3, 3], [2, 1], [[0, 1], [0, 0]])).mostly_on_gpu(),
            // Channels that do not fill their last group, where units take several side by side.
            special([2, 11, 3, 8], of([2, 3], [1, 1], [1, 1], [[0, 1], [1, 1]])).quick_in(&[
                Variant::PADDED,
                Variant(DType::F32, Layout::Transposed, Force::Nothing),
            ]),
            // Too wide to unroll.
            special(
                [3, 1, 2, 140],
                of([1, 130], [1, 3], [1, 1], [[0, 0], [2, 0]]),
            )
            .mostly_on_gpu(),
        ],
        examples: vec![(name, call([2, 4, 12, 12], plain, 0.0))],
        conformance: compared
            .map(|patches| call([2, 3, 9, 12], patches, 0.0))
            .into(),
        benchmarks: Box::new(move |scale| {
            let usual = |patches| call(scale.pick([64, 64, 56, 56], [2, 4, 8, 8]), patches, 0.0);
            let stem = call(
                scale.pick([128, 3, 224, 224], [2, 3, 8, 8]),
                Patches::square(7, 2, 1, 3),
                0.0,
            );
            let channels_last = usual(plain).with("x", |x| x.stored(Storage::ChannelsLast));
            vec![
                Main.of("64x64x56x56, 3x3, padding 1", usual(plain)),
                Awkward.of("128x3x224x224, 7x7, stride 2", stem),
                Awkward.of(
                    "64x64x56x56, 3x3, dilation 2",
                    usual(Patches::square(3, 1, 2, 2)),
                ),
                Awkward.of("64x64x56x56, 3x3, channels-last", channels_last),
            ]
        }),
        implied: json!({ "folds": folds }),
        ..Entry::new(drawn(folds))
    }
}

fn drawn(folds: bool) -> impl Strategy<Value = Patching> {
    let steps = (
        uniform2(1..=4usize),
        uniform2(1..=3usize),
        uniform2(1..=2usize),
    );
    let images = [1..=2usize, 1..=4, 1..=9, 1..=20];
    let drawn = (
        images,
        steps,
        uniform2(uniform2(0..=3usize)),
        select(&[0.0, 1.5]),
    );
    drawn.prop_map(
        move |(mut images, (kernel, stride, dilation), padding, value)| {
            // Grown until one patch fits.
            for (axis, size) in images[2..].iter_mut().enumerate() {
                let reach = (kernel[axis] - 1) * dilation[axis] + 1;
                *size = reach.saturating_sub(padding[axis].iter().sum()).max(*size);
            }
            Patching::new(
                folds,
                images,
                Patches {
                    kernel,
                    stride,
                    dilation,
                    padding,
                },
                value,
            )
        },
    )
}

impl Patches {
    /// The same along both axes, and on every side.
    pub fn square(kernel: usize, stride: usize, dilation: usize, padding: usize) -> Self {
        Self {
            kernel: [kernel; 2],
            stride: [stride; 2],
            dilation: [dilation; 2],
            padding: [[padding; 2]; 2],
        }
    }

    /// The options that ask the public functions for these patches.
    pub fn options(&self) -> PatchOptions {
        let options = PatchOptions::new(self.kernel)
            .with_stride(self.stride)
            .with_dilation(self.dilation);
        options.with_uneven_padding(self.padding[0], self.padding[1])
    }

    /// These patches as the kernels take them, on images of `size`.
    pub fn geometry(&self, size: [usize; 2]) -> Geometry {
        let windows = [0, 1].map(|axis| Window {
            kernel: self.kernel[axis],
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: self.padding[axis],
        });
        Geometry::new(size, windows).expect("a patch fits")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Patching {
    /// Whether this is `col2im`.
    folds: bool,
    images: [usize; 4],
    #[serde(flatten)]
    patches: Patches,
    #[serde(default)]
    pad_value: f64,
    /// Whether the public function is left to work out the padding.
    #[serde(skip)]
    same_padding: bool,
}

impl Patching {
    fn new(folds: bool, images: [usize; 4], patches: Patches, pad_value: f64) -> Self {
        Self {
            folds,
            images,
            patches,
            pad_value,
            same_padding: false,
        }
    }

    fn size(&self) -> [usize; 2] {
        [self.images[2], self.images[3]]
    }

    fn columns(&self) -> [usize; 3] {
        let shape = self
            .patches
            .geometry(self.size())
            .columns_shape(&self.images);
        shape.expect("the images have the geometry's size")
    }
}

impl Op for Patching {
    fn inputs(&self) -> Vec<Operand> {
        let columns = self.columns();
        vec![Operand::new(
            "x",
            if self.folds { &columns } else { &self.images },
        )]
    }

    fn outputs(&self) -> Vec<Operand> {
        let columns = self.columns();
        vec![Operand::new(
            "y",
            if self.folds { &self.images } else { &columns },
        )]
    }

    fn function(&self, _: &Device) -> Function {
        let (mut options, size) = (
            self.patches.options().with_pad_value(self.pad_value),
            self.size(),
        );
        if self.same_padding {
            options = options.with_same_padding();
        }
        if self.folds {
            Function::unary(move |columns| burn_kindling::col2im(columns, size, options.clone()))
        } else {
            Function::unary(move |images| burn_kindling::im2col(images, options.clone()))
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
        let geometry = self.patches.geometry(self.size());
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
        let adjoint = Self::new(!self.folds, self.images, self.patches, 0.0);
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
        Some(Box::new(Self::new(
            !self.folds,
            self.images,
            self.patches,
            0.0,
        )))
    }
}
