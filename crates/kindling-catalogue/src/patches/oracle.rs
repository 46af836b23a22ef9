//! Unfolding and folding images. Each is the other's gradient.

use serde::{Deserialize, Serialize};

use crate::Array;

/// Where the patches fall. Each list has an element for each axis, outermost first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Patches {
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    /// Before and after.
    pub padding: Vec<[usize; 2]>,
}

impl Patches {
    /// The number of patches along each axis of images of `shape`.
    pub fn positions(&self, shape: &[usize]) -> Vec<usize> {
        let along = |(axis, size): (usize, &usize)| {
            let padded = size + self.padding[axis][0] + self.padding[axis][1];
            (padded - (self.kernel[axis] - 1) * self.dilation[axis] - 1) / self.stride[axis] + 1
        };
        shape[2..].iter().enumerate().map(along).collect()
    }

    /// The shape of the columns of images of `shape`.
    pub fn columns(&self, shape: &[usize]) -> [usize; 3] {
        let taps: usize = self.kernel.iter().product();
        [
            shape[0],
            shape[1] * taps,
            self.positions(shape).iter().product(),
        ]
    }

    /// The pixel behind each entry of the columns.
    fn sources(&self, images: &Array) -> Vec<Option<usize>> {
        let (shape, dims) = (&images.shape[..], self.kernel.len());
        let entries = [&shape[..2], &self.kernel, &self.positions(shape)].concat();
        let entries = Array::full(&entries, 0.0);
        let source = |entry| {
            let mut at = entries.coordinates(entry);
            let patch = at.split_off(2 + dims);
            for (axis, tap) in at[2..].iter_mut().enumerate() {
                let padded = patch[axis] * self.stride[axis] + *tap * self.dilation[axis];
                let pixel = padded.checked_sub(self.padding[axis][0]);
                *tap = pixel.filter(|&pixel| pixel < shape[2 + axis])?;
            }
            Some(images.position(&at))
        };
        (0..entries.data.len()).map(source).collect()
    }

    /// Each patch as a column.
    pub fn im2col(&self, images: &Array, pad_value: f64) -> Array {
        let sources = self.sources(images);
        Array::from_fn(&self.columns(&images.shape), |i| {
            sources[i].map_or(pad_value, |pixel| images.data[pixel])
        })
    }

    /// The columns summed back into images of `shape`.
    pub fn col2im(&self, columns: &Array, shape: &[usize]) -> Array {
        let mut images = Array::full(shape, 0.0);
        for (source, value) in self.sources(&images).into_iter().zip(&columns.data) {
            if let Some(pixel) = source {
                images.data[pixel] += value;
            }
        }
        images
    }
}
