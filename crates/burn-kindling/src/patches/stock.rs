use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};
use kindling_kernels::patches::Geometry;

use crate::stock::{degenerate, in_full_precision, indices};

pub(super) fn im2col(
    x: Tensor<4>,
    geometry: &Geometry,
    pad_value: f64,
    shape: [usize; 3],
) -> Tensor<3> {
    let [batch, channels, height, width] = x.dims();
    if x.shape().num_elements() == 0 {
        return degenerate(x, shape) + pad_value;
    }
    in_full_precision(x, |x| {
        let (device, planes) = (x.device(), batch * channels);
        let padding = Tensor::full([planes, 1], pad_value, (&device, x.dtype()));
        let pixels = Tensor::cat(vec![x.reshape([planes, height * width]), padding], 1);
        pixels.select(1, sources(geometry, &device)).reshape(shape)
    })
}

pub(super) fn col2im(columns: Tensor<3>, geometry: &Geometry, shape: [usize; 4]) -> Tensor<4> {
    if shape.contains(&0) {
        return degenerate(columns, shape);
    }
    in_full_precision(columns, |columns| {
        let (device, planes, pixels) = (columns.device(), shape[0] * shape[1], shape[2] * shape[3]);
        let zeros = Tensor::zeros([planes, pixels + 1], (&device, columns.dtype()));
        let entries = columns.reshape([planes as isize, -1]);
        let sums = zeros.select_assign(
            1,
            sources(geometry, &device),
            entries,
            IndexingUpdateOp::Add,
        );
        sums.narrow(1, 0, pixels).reshape(shape)
    })
}

/// The pixel behind each entry of one channel's columns. One past the last stands for padding.
fn sources(geometry: &Geometry, device: &Device) -> Tensor<1, Int> {
    let [height, width] = geometry.size();
    // For each tap along an axis, its coordinate at each position.
    let [rows, columns] = [0, 1].map(|axis| {
        let (window, size) = (geometry.windows()[axis], geometry.size()[axis]);
        let coordinate = |padded: usize| {
            padded
                .checked_sub(window.padding[0])
                .filter(|&at| at < size)
        };
        let positions = |tap| {
            (0..geometry.positions()[axis])
                .map(|at| coordinate(at * window.stride + tap * window.dilation))
                .collect()
        };
        (0..window.kernel).map(positions).collect::<Vec<Vec<_>>>()
    });
    let taps = rows
        .iter()
        .flat_map(|rows| columns.iter().map(move |columns| (rows, columns)));
    let pixels = taps.flat_map(|(rows, columns)| {
        rows.iter()
            .flat_map(|row| columns.iter().map(|column| row.zip(*column)))
    });
    indices(
        pixels.map(|pixel| pixel.map_or(height * width, |(row, column)| row * width + column)),
        device,
    )
}
