use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor};
use kindling_kernels::patches::Geometry;

use crate::stock::{INDEX, check_scratch, degenerate, in_full_precision, indices, working_size};

#[track_caller]
pub(super) fn im2col(
    op: &str,
    x: Tensor<4>,
    geometry: &Geometry,
    pad_value: f64,
    shape: [usize; 3],
) -> Tensor<3> {
    let [batch, channels, height, width] = x.dims();
    if x.shape().num_elements() == 0 {
        return degenerate(x, shape) + pad_value;
    }
    check_peak(op, x.dtype(), x.dims(), shape);
    in_full_precision(x, |x| {
        let (device, planes) = (x.device(), batch * channels);
        let padding = Tensor::full([planes, 1], pad_value, (&device, x.dtype()));
        let pixels = Tensor::cat(vec![x.reshape([planes, height * width]), padding], 1);
        pixels.select(1, sources(geometry, &device)).reshape(shape)
    })
}

#[track_caller]
pub(super) fn col2im(
    op: &str,
    columns: Tensor<3>,
    geometry: &Geometry,
    shape: [usize; 4],
) -> Tensor<4> {
    if shape.contains(&0) {
        return degenerate(columns, shape);
    }
    check_peak(op, columns.dtype(), shape, columns.dims());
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

/// Both directions hold copies of the images and of the columns, and the [`sources`] of one
/// channel.
#[track_caller]
fn check_peak(op: &str, dtype: DType, images: [usize; 4], columns: [usize; 3]) {
    let (float, entries) = (working_size(dtype), columns.iter().product());
    let sources = entries / (images[0] * images[1]);
    check_scratch(
        op,
        &[
            (3 * float, images.iter().product()),
            (2 * float, entries),
            (INDEX, sources),
        ],
    );
}

/// The pixel behind each entry of one channel's columns. One past the last stands for padding.
fn sources(geometry: &Geometry, device: &Device) -> Tensor<1, Int> {
    let ([height, width], windows) = (geometry.size(), geometry.windows());
    // The coordinate that one tap along an axis reads at each position, unless it is padding.
    let coordinates = |axis: usize, tap: usize| {
        let (window, size) = (windows[axis], geometry.size()[axis]);
        (0..geometry.positions()[axis]).map(move |position| {
            let padded = position * window.stride + tap * window.dilation;
            padded
                .checked_sub(window.padding[0])
                .filter(|&at| at < size)
        })
    };
    let taps = (0..windows[0].kernel)
        .flat_map(|down| (0..windows[1].kernel).map(move |across| (down, across)));
    let pixels = taps.flat_map(|(down, across)| {
        coordinates(0, down)
            .flat_map(move |row| coordinates(1, across).map(move |column| row.zip(column)))
    });
    indices(
        pixels.map(|pixel| pixel.map_or(height * width, |(row, column)| row * width + column)),
        device,
    )
}
