use burn::tensor::{DType, Int, Tensor, TensorData};
use burn_kindling::{Segments, SortOptions, sort, top_k};

use crate::harness::*;

/// Longer than any cube holds, so that it takes radix passes.
const LONG: usize = 5000;

fn bits(values: &[f64]) -> Vec<Option<u64>> {
    let bits = |value: &f64| (!value.is_nan()).then_some(value.to_bits());
    values.iter().map(bits).collect()
}

#[test]
fn nan_is_largest_and_zeros_keep_their_order_and_their_signs() {
    let awkward = [-NAN, 0.0, -0.0, 0.0, -INF];
    for setting in in_f32() {
        for len in [awkward.len(), LONG] {
            let x = Array::from_fn(&[len], |i| awkward.get(i).copied().unwrap_or(1.0));
            let ones = || awkward.len()..len;
            let rising = Vec::from_iter([4, 1, 2, 3].into_iter().chain(ones()).chain([0]));
            let falling = Vec::from_iter([0].into_iter().chain(ones()).chain([1, 2, 3, 4]));
            for (descending, order) in [(false, rising), (true, falling)] {
                let options = SortOptions::dim(0).with_descending(descending);
                let (values, indices) = sort(setting.tensor::<1>(&x), options);
                let context = format!("{len} elements, descending {descending}, {setting:?}");
                let expected = Array::from_fn(&[len], |rank| order[rank] as f64);
                assert_exact(&download(indices), &expected, &context);
                let expected = expected.map(|index| x.data[index as usize]);
                assert_eq!(
                    bits(&download(values).data),
                    bits(&expected.data),
                    "{context}"
                );
            }
        }
    }
}

#[test]
fn integers_sort_to_the_ends_of_their_range() {
    let types = [
        (DType::I32, i128::from(i32::MIN), i128::from(i32::MAX)),
        (DType::U32, 0, u32::MAX.into()),
        (DType::I64, i64::MIN.into(), i64::MAX.into()),
        (DType::U64, 0, u64::MAX.into()),
        (DType::I8, i8::MIN.into(), i8::MAX.into()),
    ];
    for (dtype, least, most) in types {
        // The neighbours of the ends differ from them by less than an f64 can tell.
        let cycle = [
            most,
            least + 1,
            0,
            most - 1,
            least,
            (least + most) / 2 - 1,
            most,
        ];
        let data = |values: &[i128]| {
            let (values, len) = (values.iter().copied(), [values.len()]);
            match dtype {
                DType::U64 => TensorData::new(Vec::from_iter(values.map(|it| it as u64)), len),
                _ => TensorData::new(Vec::from_iter(values.map(|it| it as i64)), len)
                    .convert_dtype(dtype),
            }
        };
        // Radix passes differ only by the size of the type and its sign, which these two cover.
        let long = matches!(dtype, DType::I32 | DType::I8).then_some(LONG);
        for Setting { device, .. } in settings(&[dtype]) {
            for len in [cycle.len()].into_iter().chain(long) {
                let x = Vec::from_iter(cycle.into_iter().cycle().take(len));
                let mut order = Vec::from_iter(0..len);
                order.sort_by_key(|&index| -x[index]);
                let tensor = Tensor::<1, Int>::from_data(data(&x), (&device, dtype));
                let (values, indices) = sort(tensor, SortOptions::dim(0).with_descending(true));
                let expected = Array::from_fn(&[len], |rank| order[rank] as f64);
                assert_exact(&download(indices), &expected, &format!("{dtype:?}"));
                let expected = Vec::from_iter(order.iter().map(|&index| x[index]));
                values.into_data().assert_eq(&data(&expected), true);
            }
        }
    }
}

#[test]
fn the_earliest_of_equal_values_are_the_top_and_take_the_gradient() {
    // The ties lie in several tiles.
    let x = Array::from_fn(&[LONG], |i| f64::from(i % 1200 == 7));
    let x_grad = Array::from_fn(&[LONG], |i| f64::from(i == 7 || i == 1207));
    for setting in in_f32() {
        setting.gives(
            &x,
            |x: Tensor<1>| top_k(x, 2, 0).0,
            &vector(&[1.0; 2]),
            &x_grad,
        );
    }
}

#[test]
fn misuse_is_refused() {
    for device in devices() {
        let x = || Tensor::<2>::ones([3, 4], &device);
        assert_refused(|| top_k(x(), 5, -1), &["top_k: ", "`k` is 5", "size 4"]);
        assert_refused(|| top_k(x(), 1, usize::MAX), &["top_k: ", "out of range"]);
        assert_refused(
            || sort(x(), SortOptions::dim(-3)),
            &["sort: ", "dim -3", "[3, 4]"],
        );
        assert_refused(
            || SortOptions::dim(usize::MAX),
            &["SortOptions: ", "out of range"],
        );
        let segments = Segments::from_lengths(&[1, 1], &device).unwrap();
        assert_refused(
            || sort(x(), SortOptions::dim(0).with_segments(&segments)),
            &["sort: ", "size 3", "2 rows"],
        );
        let endless = Tensor::<1>::ones([1], &device).expand([1usize << 33]);
        assert_refused(|| top_k(endless, 1, 0), &["top_k: ", "limit of 4294967295"]);
    }
}
