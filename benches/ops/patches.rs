//! Unfolding and folding images.

use anyhow::{Context, Result};
use burn::tensor::ops::UnfoldOptions;
use burn::tensor::{IndexingUpdateOp, Int, Slice, Tensor, module};
use burn_kindling::PatchOptions;
use kindling_kernels::patches::{self as kernels, Geometry, Window};

use super::case::{Case, Patches};
use super::contest::{Arena, Contest};
use super::report::Pass;

/// One case's geometry, in each form that some contestant needs.
struct Setup {
    patches: Patches,
    options: PatchOptions,
    geometry: Geometry,
    images: [usize; 4],
    columns: [usize; 3],
}

impl Setup {
    fn new(case: &Case) -> Result<Self> {
        let patches = case.patches.context("the case needs `patches`")?;
        let Patches {
            kernel,
            stride,
            dilation,
            padding,
        } = patches;
        let images: [usize; 4] = case.shape[..].try_into()?;
        let window = Window {
            kernel,
            stride,
            dilation,
            padding: [padding; 2],
        };
        let geometry = Geometry::new([images[2], images[3]], [window; 2])?;
        let options = PatchOptions::new([kernel; 2])
            .with_stride([stride; 2])
            .with_dilation([dilation; 2]);
        Ok(Self {
            patches,
            options: options.with_padding([padding; 2]),
            columns: geometry.columns_shape(&images)?,
            geometry,
            images,
        })
    }

    fn bytes(&self, arena: &Arena) -> [usize; 2] {
        let elements =
            self.images.iter().product::<usize>() + self.columns.iter().product::<usize>();
        [elements * arena.dtype.size(); 2]
    }

    fn stock_options(&self) -> UnfoldOptions {
        let Patches {
            stride,
            dilation,
            padding,
            ..
        } = self.patches;
        UnfoldOptions::new([stride; 2], [padding; 2], [dilation; 2])
    }

    /// One strided slice of the padded images for each tap.
    fn sliced(&self, x: Tensor<4>) -> Tensor<3> {
        let Patches {
            kernel,
            stride,
            dilation,
            padding,
        } = self.patches;
        let padded = x.pad([(padding, padding); 2], 0.0);
        let along = |axis: usize, tap: usize| {
            let (start, count) = (tap * dilation, self.geometry.positions()[axis]);
            Slice::with_step(
                start as isize,
                Some((start + (count - 1) * stride + 1) as isize),
                stride as isize,
            )
        };
        let tap = |tap: usize| {
            padded.clone().slice([
                Slice::full(),
                Slice::full(),
                along(0, tap / kernel),
                along(1, tap % kernel),
            ])
        };
        Tensor::stack::<5>((0..kernel * kernel).map(tap).collect(), 2).reshape(self.columns)
    }

    /// For each entry of the columns, its pixel in a padded plane; and that plane's side.
    fn pixels(&self, arena: &Arena) -> (Tensor<2, Int>, usize) {
        let Patches {
            kernel,
            stride,
            dilation,
            padding,
        } = self.patches;
        let (side, count) = (self.images[3] + 2 * padding, self.geometry.positions()[1]);
        let entries = kernel * kernel * count * count;
        let pixel = |entry: usize| {
            let (tap, patch) = (entry / (count * count), entry % (count * count));
            let along = |tap: usize, patch: usize| tap * dilation + patch * stride;
            along(tap / kernel, patch / count) * side + along(tap % kernel, patch % count)
        };
        let pixels = arena.indices((0..entries).map(pixel)).unsqueeze::<2>();
        (
            arena.settled(pixels.expand([self.images[0] * self.images[1], entries])),
            side,
        )
    }
}

pub fn im2col(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let setup = Setup::new(case)?;
    let (pixels, side) = setup.pixels(arena);
    let (kernel, padding) = (setup.patches.kernel, setup.patches.padding);
    let gathered = |[x]: [Tensor<4>; 1]| {
        let planes = x
            .pad([(padding, padding); 2], 0.0)
            .reshape([pixels.dims()[0], side * side]);
        planes.gather(1, pixels.clone()).reshape(setup.columns)
    };
    let mut contest = Contest {
        inputs: [arena.random_in(setup.images, case.layout)],
        kindling: Box::new(|[x]| burn_kindling::im2col(x, setup.options.clone())),
        stock: vec![
            ("slices", Box::new(|[x]| setup.sliced(x))),
            ("gather", Box::new(gathered)),
        ],
        bytes: setup.bytes(arena),
    };
    if arena.convolutions {
        contest.stock.push((
            "obvious",
            Box::new(|[x]| module::unfold4d(x, [kernel; 2], setup.stock_options())),
        ));
    }
    arena.run(contest, |on, grad| {
        kernels::col2im(on, grad, &setup.geometry)
    })
}

pub fn col2im(arena: &mut Arena, case: &Case) -> Result<Vec<Pass>> {
    let setup = Setup::new(case)?;
    let (pixels, side) = setup.pixels(arena);
    let (kernel, padding) = (setup.patches.kernel, setup.patches.padding);
    let [batch, channels, height, width] = setup.images;
    let scattered = |[columns]: [Tensor<3>; 1]| {
        let zeros = Tensor::zeros(
            [batch * channels, side * side],
            (&columns.device(), columns.dtype()),
        );
        let sums = zeros.scatter(
            1,
            pixels.clone(),
            columns.reshape(pixels.dims()),
            IndexingUpdateOp::Add,
        );
        sums.reshape([batch, channels, side, side]).slice([
            0..batch,
            0..channels,
            padding..padding + height,
            padding..padding + width,
        ])
    };
    let mut contest = Contest {
        inputs: [arena.random_in(setup.columns, case.layout)],
        kindling: Box::new(|[columns]| {
            burn_kindling::col2im(columns, [height, width], setup.options.clone())
        }),
        stock: vec![("scatter", Box::new(scattered))],
        bytes: setup.bytes(arena),
    };
    if arena.convolutions {
        let folded = |[columns]: [Tensor<3>; 1]| {
            module::fold4d(columns, [height, width], [kernel; 2], setup.stock_options())
        };
        contest.stock.push(("obvious", Box::new(folded)));
    }
    arena.run(contest, |on, grad| {
        kernels::im2col(on, grad, &setup.geometry, 0.0)
    })
}
