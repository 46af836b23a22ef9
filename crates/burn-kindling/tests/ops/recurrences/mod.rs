//! The recurrences with a state: values worked by hand, sequences run in pieces, and refusals.

mod chunked;

use std::cell::RefCell;

use burn::tensor::{DType, Device, Tensor, capture, s};
use burn_kindling::*;
use kindling_catalogue::{AnyTensor, backward};

use crate::capture::overwritten;
use crate::harness::*;

fn segments(lengths: &[usize], device: &Device) -> Segments {
    Segments::from_lengths(lengths, device).unwrap()
}

fn leaf<const D: usize>(array: &Array, device: &Device) -> Tensor<D> {
    upload(array, DType::F32, device).require_grad()
}

fn training_devices() -> impl Iterator<Item = Device> {
    devices().into_iter().map(Device::autodiff)
}

#[test]
fn a_short_segment_keeps_part_of_its_initial_window() {
    for device in training_devices() {
        let state = |values: [f64; 3]| Array::new(&[1, 3, 1], values);
        let (x, initial) = (
            leaf(&column(&[5.0]), &device),
            leaf(&state([10.0, 20.0, 30.0]), &device),
        );
        let weight = Tensor::from_floats([[1.0, 2.0, 3.0, 4.0]], &device);
        let input = CausalConvInput::new(x.clone(), weight).with_initial(initial.clone());
        let (y, finals) = causal_conv1d(input, &segments(&[1], &device));
        assert_eq!(download(y).data, [160.0]);
        assert_eq!(download(finals.clone()), state([20.0, 30.0, 5.0]));

        let grads = (finals * upload(&state([1.0, 10.0, 100.0]), DType::F32, &device)).backward();
        assert_eq!(download(x.grad(&grads).unwrap()).data, [100.0]);
        assert_eq!(
            download(initial.grad(&grads).unwrap()),
            state([0.0, 1.0, 10.0])
        );
    }
}

#[test]
fn joined_convolutions_get_the_gradients_of_separate_runs() {
    const LENGTHS: [usize; 3] = [63, 1, 65];
    let (weight, grad) = (random(&[5, 3], 9), random(&[129, 15], 10));
    let rows = [1, 2, 3].map(|seed| random(&[129, 5], seed));
    for device in training_devices() {
        let leaves = rows.each_ref().map(|x| leaf::<2>(x, &device));
        let convolve = |x: &Tensor<2>| {
            let input = CausalConvInput::new(x.clone(), upload(&weight, DType::F32, &device));
            causal_conv1d(input, &segments(&LENGTHS, &device)).0
        };
        let joined = Tensor::cat(leaves.iter().map(convolve).collect(), 1);
        let grads = (joined * upload(&grad, DType::F32, &device)).backward();
        for (number, (x, leaf)) in rows.iter().zip(leaves).enumerate() {
            let own = Array::from_fn(&[129, 5], |i| grad.data[i / 5 * 15 + number * 5 + i % 5]);
            let (bias, state) = (Array::full(&[5], 0.0), Array::full(&[3, 2, 5], 0.0));
            let inputs = [x, &weight, &bias, &state];
            let (_, [expected, ..]) = kindling_catalogue::recurrent::oracle::causal_conv1d(
                inputs,
                &LENGTHS,
                false,
                [&own, &state],
            );
            assert_close(
                &download(leaf.grad(&grads).unwrap()),
                &expected,
                DType::F32,
                "joined",
            );
        }
    }
}

#[test]
fn one_tap_needs_no_state() {
    for device in training_devices() {
        let (x, weight) = (
            leaf(&column(&[1.0, 2.0]), &device),
            leaf(&column(&[3.0]), &device),
        );
        let input = CausalConvInput::new(x.clone(), weight.clone());
        let (y, finals) = causal_conv1d(input, &segments(&[1, 0, 1], &device));
        assert_eq!(finals.dims(), [3, 0, 1]);
        let grads = y.clone().backward();
        let found = [y, x.grad(&grads).unwrap(), weight.grad(&grads).unwrap()];
        assert_eq!(
            found.map(|each| download(each).data),
            [&[3.0, 6.0][..], &[3.0, 3.0], &[3.0]]
        );
    }
}

#[test]
fn rows_that_pad_a_tile_take_no_time() {
    for device in training_devices() {
        let ones = || Tensor::<2>::ones([3, 1], &device);
        let initial = leaf(&Array::full(&[1, 1, 1], 0.0), &device);
        let a = Tensor::from_floats([[-1.0]], &device);
        let input = SelectiveInput::new(ones(), ones().zeros_like(), a, ones(), ones());
        let input = input.with_softplus(true).with_initial(initial.clone());
        let (y, finals) = selective_scan(input, &segments(&[3], &device));
        let expected = column(&[1.0, 1.5, 1.75]).map(|sum| sum * 2f64.ln());
        assert_close(&download(y), &expected, DType::F32, "the result");
        let state = |value| Array::full(&[1, 1, 1], value);
        assert_close(
            &download(finals.clone()),
            &state(expected.data[2]),
            DType::F32,
            "the state",
        );
        let of_initial = download(initial.grad(&finals.backward()).unwrap());
        assert_close(&of_initial, &state(0.125), DType::F32, "the gradient");
    }
}

#[test]
fn small_time_steps_keep_their_precision() {
    let deltas = column(&[-80.0, -17.0, -9.0, -0.5, 0.5, 30.0]);
    for device in devices() {
        let ones = || Tensor::<2>::ones([6, 1], &device);
        let (delta, a) = (
            upload(&deltas, DType::F32, &device),
            Tensor::zeros([1, 1], &device),
        );
        let input = SelectiveInput::new(ones(), delta, a, ones(), ones()).with_softplus(true);
        let input = input.with_initial(Tensor::zeros([6, 1, 1], &device));
        let (steps, _) = selective_scan(input, &segments(&[1; 6], &device));
        let expected = deltas.map(|delta| delta.exp().ln_1p());
        assert_within(&download(steps), &expected, 1e-5, 0.0, "softplus");
    }
}

#[test]
fn an_infinite_input_or_step_gives_an_infinite_result() {
    let counts: &[usize] = if is_gpu() { &[1, 4, 6, 19] } else { &[1] };
    for device in devices() {
        for &states in counts {
            let ones = |columns| Tensor::<2>::ones([3, columns], &device);
            let spiked = || upload(&column(&[1.0, f64::INFINITY, 1.0]), DType::F32, &device);
            for (x, delta) in [(spiked(), ones(1)), (ones(1), spiked())] {
                let a = -Tensor::ones([1, states], &device);
                let input = SelectiveInput::new(x, delta, a, ones(states), ones(states));
                let initial = Tensor::zeros([1, 1, states], &device);
                let input = input.with_softplus(true).with_initial(initial);
                let (y, _) = selective_scan(input, &segments(&[3], &device));
                let y = download(y).data;
                assert_eq!(y[1..], [f64::INFINITY; 2], "with {states} states");
            }
        }
    }
}

const WIDTH: usize = 24;
const HEADS: usize = 2;

/// One of the ops with all its options, whose tensors are all derived from a few.
#[derive(Clone, Copy, Debug)]
enum Mixer {
    Conv,
    Scan,
    Ssd,
    Delta,
}

impl Mixer {
    const ALL: [Self; 4] = [Self::Conv, Self::Scan, Self::Ssd, Self::Delta];

    fn state_shape(self, segments: usize) -> [usize; 3] {
        match self {
            Self::Conv => [segments, 3, WIDTH],
            Self::Scan | Self::Ssd => [segments, WIDTH, 3],
            Self::Delta => [segments, HEADS * 3, WIDTH / HEADS],
        }
    }

    fn has_parameter(self) -> bool {
        !matches!(self, Self::Delta)
    }

    fn parameter_shape(self) -> [usize; 2] {
        match self {
            Self::Conv => [WIDTH, 4],
            Self::Scan => [WIDTH, 3],
            Self::Ssd | Self::Delta => [1, HEADS],
        }
    }

    /// The scan takes `x` as its `delta` and its gate too, and `b` as its `c`. The ops with heads
    /// take what they lack from columns of `x`.
    fn apply(
        self,
        [x, b]: [Tensor<2>; 2],
        parameter: Tensor<2>,
        initial: Tensor<3>,
        segments: &Segments,
    ) -> (Tensor<2>, Tensor<3>) {
        let vector = Tensor::full([WIDTH], -1.5, &x.device());
        let ([rows, _], state_shape @ [count, ..]) = (x.dims(), initial.dims());
        let columns = |first: usize, len: usize| x.clone().slice(s![.., first..first + len]);
        let by_heads = |x: Tensor<2>, heads: usize| {
            let dim = x.dims()[1] / heads;
            x.reshape([rows, heads, dim])
        };
        let joined = |(y, finals): (Tensor<3>, Tensor<4>)| {
            (y.reshape([rows, WIDTH]), finals.reshape(state_shape))
        };
        match self {
            Self::Conv => {
                let input = CausalConvInput::new(x, parameter)
                    .with_bias(vector)
                    .with_silu(true);
                causal_conv1d(input.with_initial(initial), segments)
            }
            Self::Scan => {
                let input = SelectiveInput::new(x.clone(), x.clone(), parameter, b.clone(), b);
                let input = input
                    .with_skip(vector.clone())
                    .with_gate(x)
                    .with_delta_bias(vector);
                selective_scan(input.with_softplus(true).with_initial(initial), segments)
            }
            Self::Ssd => {
                let [b, c] = [b, columns(0, 3)].map(|lines| by_heads(lines, 1));
                let (delta, a) = (columns(3, HEADS), parameter.reshape([HEADS]));
                let vector = vector.narrow(0, 0, HEADS);
                let input = SsdInput::new(by_heads(x.clone(), HEADS), delta, a, b, c)
                    .with_skip(vector.clone())
                    .with_delta_bias(vector)
                    .with_initial(initial.reshape([count, HEADS, WIDTH / HEADS, 3]));
                joined(ssd(input.with_softplus(true), segments))
            }
            Self::Delta => {
                let [q, k] = [0, 6].map(|first| by_heads(columns(first, HEADS * 3), HEADS));
                let (log_decay, beta) = (columns(12, HEADS).abs() / -8.0, columns(14, HEADS).abs());
                let input = DeltaInput::new(q, k, by_heads(x.clone(), HEADS), log_decay, beta)
                    .with_initial(initial.reshape([count, HEADS, 3, WIDTH / HEADS]));
                joined(gated_delta_rule(input.with_l2_norm(true), segments))
            }
        }
    }

    /// The rows, the parameter, the initial states, and the gradients of the two results.
    fn data(self, lengths: &[usize]) -> [Array; 6] {
        let (rows, state) = (lengths.iter().sum(), self.state_shape(lengths.len()));
        [
            random(&[rows, WIDTH], 1).map(|x| x / 4.0),
            random(&[rows, 3], 2).map(|b| b / 4.0),
            random(&self.parameter_shape(), 3).map(|a| -a.abs() / 8.0),
            random(&state, 4),
            random(&[rows, WIDTH], 5),
            random(&state, 6),
        ]
    }

    /// Runs the segments in pieces of these lengths. Gives the result, the final states, and the
    /// gradients of `x`, the initial states and any parameter.
    fn in_pieces(self, data: &[Array; 6], pieces: &[Vec<usize>], device: &Device) -> Vec<Array> {
        let [x, b, parameter, initial, grad, of_finals] = data;
        let count = pieces[0].len();
        let total = |id: usize| pieces.iter().map(|piece| piece[id]).sum::<usize>();
        let mut next = Vec::from_iter((0..count).map(|id| (0..id).map(total).sum::<usize>()));
        let (parameter, initial) = (leaf(parameter, device), leaf(initial, device));
        let (mut state, mut runs) = (initial.clone(), Vec::new());
        for lengths in pieces {
            let mut rows = Vec::new();
            for (next, len) in next.iter_mut().zip(lengths) {
                rows.extend(*next..*next + len);
                *next += len;
            }
            let [x, b, grad] = [x, b, grad].map(|all| {
                let width = all.shape[1];
                Array::from_fn(&[rows.len(), width], |i| {
                    all.data[rows[i / width] * width + i % width]
                })
            });
            let (x, b) = (leaf::<2>(&x, device), upload(&b, DType::F32, device));
            let (y, finals) = self.apply(
                [x.clone(), b],
                parameter.clone(),
                state,
                &segments(lengths, device),
            );
            state = finals;
            runs.push((rows, x, y, grad));
        }

        let results = runs
            .iter()
            .map(|(_, _, y, grad)| (AnyTensor::from(y.clone()), grad));
        let (outputs, incoming): (Vec<_>, Vec<_>) = results
            .chain([(state.clone().into(), of_finals)])
            .map(|(output, grad)| (output, AnyTensor::upload(grad, DType::F32, device)))
            .unzip();
        let grads = backward(&outputs, &incoming);
        let (mut whole, mut of_x) = (x.clone(), x.clone());
        for (rows, x, y, _) in runs {
            for (all, part) in [(&mut whole, y), (&mut of_x, x.grad(&grads).unwrap())] {
                for (row, values) in rows.iter().zip(download(part).data.chunks(WIDTH)) {
                    all.data[row * WIDTH..][..WIDTH].copy_from_slice(values);
                }
            }
        }
        let of_initial = download(initial.grad(&grads).unwrap());
        let mut results = vec![whole, download(state), of_x, of_initial];
        if self.has_parameter() {
            results.push(download::<2, _>(parameter.grad(&grads).unwrap()));
        }
        results
    }
}

#[test]
fn a_sequence_in_pieces_gives_what_it_gives_whole() {
    let lengths = vec![40, 0, 2, 21];
    let (mut rng, mut left, mut random_pieces) =
        (fastrand::Rng::with_seed(1), lengths.clone(), vec![]);
    while left.iter().any(|&len| len > 0) {
        let piece = Vec::from_iter(left.iter().map(|&len| rng.usize(..20).min(len)));
        left.iter_mut()
            .zip(&piece)
            .for_each(|(left, len)| *left -= len);
        random_pieces.extend(piece.iter().any(|&len| len > 0).then_some(piece));
    }
    let step = |t| Vec::from_iter(lengths.iter().map(|&len| usize::from(t < len)));
    let row_by_row = Vec::from_iter((0..40).map(step));
    for device in training_devices() {
        for mixer in Mixer::ALL {
            let data = mixer.data(&lengths);
            let whole = mixer.in_pieces(&data, std::slice::from_ref(&lengths), &device);
            for pieces in [&random_pieces, &row_by_row] {
                for (number, found) in mixer.in_pieces(&data, pieces, &device).iter().enumerate() {
                    let context =
                        format!("result {number} of {mixer:?} in {} pieces", pieces.len());
                    assert_close(found, &whole[number], DType::F32, &context);
                }
            }
        }
    }
}

#[test]
fn no_nan_or_infinity_crosses_a_boundary() {
    let lengths = [vec![19, 3, 18]];
    for device in training_devices() {
        for mixer in Mixer::ALL {
            let mut data = mixer.data(&lengths[0]);
            let clean = mixer.in_pieces(&data, &lengths, &device);
            // The middle segment's rows, initial state and incoming gradients.
            let middle = |array: &Array| match array.shape[..] {
                [_, width] => 19 * width..22 * width,
                _ => array.data.len() / 3..array.data.len() / 3 * 2,
            };
            for (number, special) in [(0, NAN), (1, INF), (3, -INF), (4, INF), (5, NAN)] {
                let range = middle(&data[number]);
                data[number].data[range].fill(special);
            }
            let spoilt = mixer.in_pieces(&data, &lengths, &device);
            // The parameter's gradient is a sum over all segments.
            for number in 0..4 {
                let (mut found, range) = (spoilt[number].clone(), middle(&clean[number]));
                assert!(
                    found.data[range.clone()]
                        .iter()
                        .any(|value| !value.is_finite())
                );
                found.data[range.clone()].copy_from_slice(&clean[number].data[range]);
                assert_exact(
                    &found,
                    &clean[number],
                    &format!("result {number} of {mixer:?}"),
                );
            }
        }
    }
}

#[test]
fn a_batch_with_no_rows_hands_its_states_on() {
    for device in training_devices() {
        for mixer in Mixer::ALL {
            let [x, b, parameter, initial, _, of_finals] = &mixer.data(&[0, 0]);
            let (parameter, first) = (leaf(parameter, &device), leaf(initial, &device));
            let rows = [x, b].map(|rows| upload(rows, DType::F32, &device));
            let (y, finals) = mixer.apply(
                rows,
                parameter.clone(),
                first.clone(),
                &segments(&[0, 0], &device),
            );
            assert_eq!(y.dims(), [0, WIDTH]);
            assert_exact(&download(finals.clone()), initial, "the states");
            let grads = (finals * upload(of_finals, DType::F32, &device)).backward();
            assert_exact(
                &download(first.grad(&grads).unwrap()),
                of_finals,
                "their gradient",
            );
            if mixer.has_parameter() {
                let of_parameter = download(parameter.grad(&grads).unwrap());
                let zeros = Array::full(&mixer.parameter_shape(), 0.0);
                assert_exact(&of_parameter, &zeros, "the parameter's");
            }
        }
    }
}

/// The host knows nothing of the lengths of segments that have a fixed capacity.
#[test]
fn refilled_segments_give_what_new_ones_do() {
    for device in devices() {
        let mut refilled = Segments::with_capacity(150, 3, &device).unwrap();
        for lengths in [[140, 0, 3], [1, 2, 90]] {
            refilled.refill(&lengths).unwrap();
            let all = [&lengths[..], &[150 - lengths.iter().sum::<usize>()]].concat();
            for mixer in Mixer::ALL {
                let [x, b, parameter, initial, ..] = &mixer.data(&all);
                let [found, expected] = [&refilled, &segments(&all, &device)].map(|segments| {
                    let [x, b, parameter] =
                        [x, b, parameter].map(|each| upload(each, DType::F32, &device));
                    let initial = upload(initial, DType::F32, &device);
                    let (y, finals) = mixer.apply([x, b], parameter, initial, segments);
                    [download(y), download(finals)]
                });
                assert_eq!(found, expected, "{mixer:?} on {lengths:?}");
            }
        }
    }
}

/// While CUDA records, another test's allocation or sync would abort the capture.
#[test]
fn a_step_of_generation_can_be_captured() {
    alone(|| Mixer::ALL.into_iter().for_each(generate_by_replays));
}

fn generate_by_replays(mixer: Mixer) {
    let (device, steps) = (device(), 3);
    let [x, b, parameter, initial, ..] = &mixer.data(&[steps]);
    let tensor = |array: &Array| -> Tensor<2> { upload(array, DType::F32, &device) };
    let first_state = || -> Tensor<3> { upload(initial, DType::F32, &device) };
    let (parameter, all) = (tensor(parameter), segments(&[steps], &device));
    let whole = download(
        mixer
            .apply([x, b].map(tensor), parameter.clone(), first_state(), &all)
            .0,
    );

    let row = |array: &Array, t: usize| {
        let width = array.shape[1];
        Array::new(&[1, width], &array.data[t * width..][..width])
    };
    let rows = RefCell::new([x, b].map(|array| tensor(&row(array, 0))));
    let (state, one) = (RefCell::new(first_state()), segments(&[1], &device));
    let mut graph = capture(&device, || {
        let before = state.borrow().clone();
        let (y, after) = mixer.apply(rows.borrow().clone(), parameter.clone(), before, &one);
        state.borrow_mut().inplace(|old| overwritten(old, after));
        y
    });
    match cube_device() {
        Some(cubecl::Device::Cuda(_)) => assert!(graph.is_hardware(), "the capture failed"),
        _ => announce_once(
            "a step of generation was captured, but not with CUDA's graphs".to_owned(),
        ),
    }

    // Capturing ran the step several times.
    state
        .borrow_mut()
        .inplace(|old| overwritten(old, first_state()));
    for t in 0..steps {
        for (held, array) in rows.borrow_mut().iter_mut().zip([x, b]) {
            held.inplace(|old| overwritten(old, tensor(&row(array, t))));
        }
        // SAFETY: the tensors and the segments outlive the graph, and only this thread uses them.
        let y = download(unsafe { graph.replay() }.clone());
        assert_close(
            &y,
            &row(&whole, t),
            DType::F32,
            &format!("step {t} of {mixer:?}"),
        );
    }
}

#[test]
fn wrong_shapes_types_and_sizes_are_refused() {
    for device in devices() {
        let ones = |shape: [usize; 2]| Tensor::<2>::ones(shape, &device);
        let five = segments(&[2, 3], &device);
        let conv = |weight| CausalConvInput::new(ones([5, 4]), ones(weight));
        let refused = |input, parts: &[&str]| assert_refused(|| causal_conv1d(input, &five), parts);
        refused(
            conv([4, 17]),
            &["causal_conv1d", "`weight`", "[4, 17]", "1 to 16 taps"],
        );
        refused(conv([4, 0]), &["[4, 0]", "1 to 16 taps"]);
        refused(conv([3, 4]), &["[3, 4]", "[4, taps]"]);
        refused(
            conv([4, 2]).with_bias(Tensor::ones([3], &device)),
            &["`bias`", "[3]", "[4]"],
        );
        let turned = Tensor::ones([2, 4, 3], &device);
        refused(
            conv([4, 4]).with_initial(turned),
            &["`initial`", "[2, 4, 3]", "[2, 3, 4]"],
        );
        refused(
            CausalConvInput::new(ones([6, 4]), ones([4, 2])),
            &["[6, 4]", "5 rows"],
        );

        let scan =
            |a, b| SelectiveInput::new(ones([5, 4]), ones([5, 4]), ones(a), ones(b), ones([5, 2]));
        let refused =
            |input, parts: &[&str]| assert_refused(|| selective_scan(input, &five), parts);
        refused(
            scan([4, 257], [5, 2]),
            &["selective_scan", "`a`", "[4, 257]", "1 to 256 states"],
        );
        refused(scan([4, 2], [2, 5]), &["`b`", "[2, 5]", "[5, 2]"]);
        let sound = || scan([4, 2], [5, 2]);
        refused(
            sound().with_gate(ones([5, 3])),
            &["`gate`", "[5, 3]", "[5, 4]"],
        );
        refused(
            sound().with_skip(Tensor::ones([5], &device)),
            &["`skip`", "[5]", "[4]"],
        );
        refused(
            sound().with_gate(ones([5, 4]).cast(DType::F16)),
            &["`gate`", "F16", "F32"],
        );
        let single = Tensor::ones([1, 4, 2], &device);
        refused(
            sound().with_initial(single),
            &["`initial`", "[1, 4, 2]", "[2, 4, 2]"],
        );
    }
}
