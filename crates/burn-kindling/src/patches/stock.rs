//! Unfolding and folding by loops on the host, a row of patches at a time.

use std::ops::Range;

use kindling_kernels::patches::{Geometry, Sweep};

use crate::backend::direct::{Backward, Loops, Real};

pub(super) struct Unfold {
    pub geometry: Geometry,
    pub pad_value: f64,
}

impl Loops<1> for Unfold {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [x]: [&[R]; 1], [columns]: [&mut [R]; 1]) {
        if self.pad_value.to_bits() != 0 {
            columns.fill(R::of(self.pad_value));
        }
        unfold(&self.geometry, x, columns);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_x]: [&mut [R]; 1]) {
        fold(&self.geometry, pass.grads[0], of_x);
    }
}

pub(super) struct Fold(pub Geometry);

impl Loops<1> for Fold {
    type Saved = ();

    fn reads_inputs(&self) -> [bool; 1] {
        [false]
    }

    fn forward<R: Real>(&self, [columns]: [&[R]; 1], [images]: [&mut [R]; 1]) {
        fold(&self.0, columns, images);
    }

    fn backward<R: Real>(&self, pass: Backward<'_, R, (), 1>, [of_columns]: [&mut [R]; 1]) {
        unfold(&self.0, pass.grads[0], of_columns);
    }
}

/// Leaves the entries that fall on the padding as they are.
fn unfold<R: Real>(geometry: &Geometry, images: &[R], columns: &mut [R]) {
    let stride = geometry.windows()[1].stride;
    for_each_run(geometry, columns.len(), |entries, first| {
        if stride == 1 {
            let pixels = &images[first..first + entries.len()];
            columns[entries].copy_from_slice(pixels);
        } else {
            let pairs = columns[entries]
                .iter_mut()
                .zip(images[first..].chunks(stride));
            pairs.for_each(|(entry, pixels)| *entry = pixels[0]);
        }
    });
}

fn fold<R: Real>(geometry: &Geometry, columns: &[R], images: &mut [R]) {
    let stride = geometry.windows()[1].stride;
    for_each_run(geometry, columns.len(), |entries, first| {
        let (entries, pixels) = (columns[entries].iter(), &mut images[first..]);
        // The first loop is vectorised.
        if stride == 1 {
            entries
                .zip(pixels)
                .for_each(|(entry, pixel)| *pixel += *entry);
        } else {
            let pairs = entries.zip(pixels.chunks_mut(stride));
            pairs.for_each(|(entry, pixels)| pixels[0] += *entry);
        }
    });
}

/// Visits each run of neighbouring entries that lie on one row of an image, in columns of `len`
/// entries in all. `visit` is also given the pixel of the run's first entry.
fn for_each_run(geometry: &Geometry, len: usize, mut visit: impl FnMut(Range<usize>, usize)) {
    let [depth, height, width] = geometry.sweeps();
    let patches = depth.positions * height.positions * width.positions;
    for line in 0..len / patches {
        let (rest, across) = (line / width.window.kernel, line % width.window.kernel);
        let (rest, down) = (rest / height.window.kernel, rest % height.window.kernel);
        let (plane, deep) = (rest / depth.window.kernel, rest % depth.window.kernel);
        let (run, rows) = (inside(width, across), inside(height, down));
        if run.is_empty() {
            continue;
        }
        let column = under(width, run.start, across);
        for patch_slice in inside(depth, deep) {
            let slice = plane * depth.size + under(depth, patch_slice, deep);
            for patch_row in rows.clone() {
                let row = slice * height.size + under(height, patch_row, down);
                let start =
                    line * patches + (patch_slice * height.positions + patch_row) * width.positions;
                visit(
                    start + run.start..start + run.end,
                    row * width.size + column,
                );
            }
        }
    }
}

/// The positions at which `tap` is not in the padding.
fn inside(sweep: Sweep, tap: usize) -> Range<usize> {
    let Sweep {
        size,
        window,
        positions,
        ..
    } = sweep;
    let first_reaching = |padded: usize| {
        let distance = padded.saturating_sub(tap * window.dilation);
        distance.div_ceil(window.stride).min(positions)
    };
    first_reaching(window.padding[0])..first_reaching(window.padding[0] + size)
}

/// The coordinate under `tap`, at a position that is [`inside`].
fn under(Sweep { window, .. }: Sweep, position: usize, tap: usize) -> usize {
    position * window.stride + tap * window.dilation - window.padding[0]
}
