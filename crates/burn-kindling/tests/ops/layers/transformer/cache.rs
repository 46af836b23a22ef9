//! Generation with a cache, against the same sequences run whole.

use burn::tensor::{DType, Tensor};
use burn_kindling::Segments;
use burn_kindling::nn::KvCache;

use super::{WIDTH, assert_same_output, built, decoder_config};
use crate::harness::*;

/// The new rows of three sequences. The first and the third step have none at all, and the cache
/// grows in the second step, the sixth and the last.
const STEPS: [[usize; 3]; 8] = [
    [0, 0, 0],
    [5, 0, 2],
    [0, 0, 0],
    [1, 1, 1],
    [15, 0, 1],
    [1, 0, 1],
    [1, 1, 0],
    [0, 20, 1],
];

#[test]
fn sequences_run_in_pieces_give_what_they_give_whole() {
    let lengths = [0, 1, 2].map(|sequence| STEPS.iter().map(|step| step[sequence]).sum::<usize>());
    let starts = [0, lengths[0], lengths[0] + lengths[1]];
    let x = random(&[lengths.iter().sum(), WIDTH], 3);
    let pick = |array: &Array, rows: &[usize]| {
        Array::from_fn(&[rows.len(), WIDTH], |i| {
            array.data[rows[i / WIDTH] * WIDTH + i % WIDTH]
        })
    };
    let mut windowed = decoder_config();
    windowed.block.attention.window = Some([3, 0]);
    for (device, config) in devices()
        .iter()
        .flat_map(|d| [(d, decoder_config()), (d, windowed.clone())])
    {
        let decoder = built(|device| config.init(device), device);
        let on_device = |array: &Array| -> Tensor<2> { upload(array, DType::F32, device) };
        let segments = |lengths: &[usize]| Segments::from_lengths(lengths, device).unwrap();
        let whole = download(decoder.forward(on_device(&x), &segments(&lengths)));

        let mut cache = KvCache::new(3);
        for step in STEPS {
            let firsts = [0, 1, 2].map(|s| starts[s] + cache.lengths()[s]);
            let rows = Vec::from_iter((0..3).flat_map(|s| firsts[s]..firsts[s] + step[s]));
            // A copy goes its own way, as in a beam search, and must leave no trace here.
            let mut fork = cache.clone();
            cache.advance(&segments(&step));
            let actual = decoder.forward_cached(on_device(&pick(&x, &rows)), &mut cache);
            fork.advance(&segments(&step));
            decoder.forward_cached(on_device(&pick(&x, &rows).map(|_| NAN)), &mut fork);
            assert_same_output(
                &download(actual),
                &pick(&whole, &rows),
                &format!("{step:?}"),
            );
        }
        assert_eq!(cache.lengths(), lengths);
    }
}
