//! Unfolding and folding images. Each is the other's gradient.

use serde::{Deserialize, Serialize};

use crate::Array;

/// Where the patches fall. Pairs give the height first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Patches {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// Before and after, for each axis.
    pub padding: [[usize; 2]; 2],
}

impl Patches {
    /// The shape of the columns, and the pixel behind each of their entries.
    fn sources(&self, images: &Array) -> (Vec<usize>, Vec<Option<usize>>) {
        let [batch, channels, height, width] = images.shape[..] else {
            panic!("images have four dims")
        };
        let [down, across] = [(0, height), (1, width)].map(|(axis, size)| {
            let padded = size + self.padding[axis][0] + self.padding[axis][1];
            (padded - (self.kernel[axis] - 1) * self.dilation[axis] - 1) / self.stride[axis] + 1
        });
        let entries = Array::full(
            &[
                batch,
                channels,
                self.kernel[0],
                self.kernel[1],
                down,
                across,
            ],
            0.0,
        );
        let source = |entry| {
            let at = entries.coordinates(entry);
            let along = |axis: usize| {
                let padded = at[4 + axis] * self.stride[axis] + at[2 + axis] * self.dilation[axis];
                padded
                    .checked_sub(self.padding[axis][0])
                    .filter(|&pixel| pixel < images.shape[2 + axis])
            };
            Some(images.position(&[at[0], at[1], along(0)?, along(1)?]))
        };
        let shape = vec![
            batch,
            channels * self.kernel[0] * self.kernel[1],
            down * across,
        ];
        (shape, (0..entries.data.len()).map(source).collect())
    }

    /// Each patch as a column.
    pub fn im2col(&self, images: &Array, pad_value: f64) -> Array {
        let (shape, sources) = self.sources(images);
        Array::from_fn(&shape, |i| {
            sources[i].map_or(pad_value, |pixel| images.data[pixel])
        })
    }

    /// The columns summed back into images of `shape`.
    pub fn col2im(&self, columns: &Array, shape: &[usize]) -> Array {
        let mut images = Array::full(shape, 0.0);
        for (source, value) in self.sources(&images).1.into_iter().zip(&columns.data) {
            if let Some(pixel) = source {
                images.data[pixel] += value;
            }
        }
        images
    }
}
