use burn::tensor::DType;
use cubecl::prelude::*;
use kindling_catalogue::scan::oracle;
use kindling_kernels::TensorHandle;
use kindling_kernels::ragged::SegmentTable;
use kindling_kernels::scan::{self as kernels, Acc, Operator, ScanOp, ScanSpec, State, Strategy};

use super::rig::{Force, Layout, Rig, in_every_variant};
use crate::harness::{Array, *};

/// A scan, and the strategy to force on it.
#[derive(Debug)]
struct Trial {
    shape: Vec<usize>,
    course: Course,
    strategy: Option<Strategy>,
}

impl Trial {
    /// `way` picks among [`every_way`]. Trials take different ways, as each is a kernel to compile.
    fn new(shape: &[usize], dims: &[usize], strategy: Option<Strategy>, way: usize) -> Self {
        let course = every_way(&along(dims))[way].clone();
        Self {
            shape: shape.to_vec(),
            course,
            strategy,
        }
    }

    fn segmented(mut self, longest: usize) -> Self {
        let rows = self.shape[self.course.dims[0]];
        let mut left = rows;
        let wanted = random_lengths(rows.min(60), 0..=longest)
            .into_iter()
            .chain([rows, 0]);
        let cut_to_fit = wanted.map(|len| {
            let len = len.min(left);
            left -= len;
            len
        });
        self.course.lengths = Some(cut_to_fit.collect());
        self
    }

    fn with_spec<T>(&self, rig: &Rig, run: impl FnOnce(&ScanSpec) -> T) -> T {
        let upload = |lengths: &Vec<usize>| SegmentTable::new(lengths).unwrap().upload(&rig.client);
        let segments = self.course.lengths.as_ref().map(upload);
        let mut spec = ScanSpec::new(&self.course.dims);
        (spec.exclusive, spec.reverse) = (self.course.exclusive, self.course.reverse);
        (spec.segments, spec.strategy) = (segments.as_ref(), self.strategy);
        run(&spec)
    }

    fn check_scan(&self, rig: &Rig, (op, oracle_op): (ScanOp, Op)) {
        let (on, what) = (rig.launcher(), format!("{op:?} in {self:?}"));
        let (x, host) = rig.input(&scannable(oracle_op, &self.shape));
        let (grad, host_grad) = rig.input(&random(&self.shape, 2));
        let (value, x_grad) = oracle::scan(&host, oracle_op, &self.course, &host_grad);
        // Both are given away, so they are overwritten wherever the kernels can.
        self.with_spec(rig, |spec| {
            let gradient = kernels::scan_backward(&on, Some(&x), grad, op, spec).unwrap();
            rig.check(&gradient, &x_grad, &format!("gradient of {what}"));
            rig.check(&kernels::scan(&on, x, op, spec).unwrap(), &value, &what);
        });
    }

    fn check_recurrence(&self, rig: &Rig, with_initial: bool) {
        let (on, what) = (rig.launcher(), format!("recurrence in {self:?}"));
        let (gates, host_gates) = rig.input(&random_gates(&self.shape));
        let (inputs, host_inputs) = rig.input(&random(&self.shape, 1));
        let (grad, host_grad) = rig.input(&random(&self.shape, 2));
        let (initial, host_initial) = self.initial(rig, with_initial);
        let initial = initial.as_ref();
        let (value, [of_gates, of_inputs, of_initial]) = oracle::recurrence(
            [&host_gates, &host_inputs, &host_initial],
            &self.course,
            &host_grad,
        );

        self.with_spec(rig, |spec| {
            let states = kernels::linear_recurrence(&on, &gates, inputs, initial, spec).unwrap();
            rig.check(&states, &value, &what);
            let grads = kernels::linear_recurrence_backward(
                &on,
                &gates,
                Some(&states),
                initial,
                grad,
                spec,
            )
            .unwrap();
            rig.check(
                &grads.inputs,
                &of_inputs,
                &format!("inputs' gradient of {what}"),
            );
            let (relative, absolute) = gate_tolerances(rig.dtype, &of_gates);
            let context = format!("gates' gradient of {what}, {rig:?}");
            assert_within(
                &rig.read(&grads.gates.unwrap()),
                &of_gates,
                relative,
                absolute,
                &context,
            );
            if with_initial {
                rig.check(
                    &grads.initial.unwrap(),
                    &of_initial,
                    &format!("initial gradient of {what}"),
                );
            }
        });
    }

    fn check_gated(&self, rig: &Rig, with_initial: bool) {
        let (on, what) = (rig.launcher(), format!("gated recurrence in {self:?}"));
        let [
            (logits, host_logits),
            (inputs, host_inputs),
            (grad, host_grad),
        ] = [1, 2, 3].map(|seed| rig.input(&random(&self.shape, seed)));
        let (initial, host_initial) = self.initial(rig, with_initial);
        let tensors = [&host_logits, &host_inputs, &host_initial];
        let (value, [of_logits, of_inputs, of_initial]) =
            oracle::gated_recurrence(tensors, &self.course, &host_grad);

        self.with_spec(rig, |spec| {
            let initial = initial.as_ref();
            let states =
                kernels::gated_recurrence(&on, &logits, inputs.clone(), initial, spec).unwrap();
            rig.check(&states, &value, &what);
            let kept = Some((&states, &inputs));
            let grads = kernels::gated_recurrence_backward(&on, &logits, kept, initial, grad, spec)
                .unwrap();
            let gradient = |of: &str| format!("{of} gradient of {what}");
            rig.check(&grads.inputs, &of_inputs, &gradient("inputs'"));
            let (relative, absolute) = logit_tolerances(rig.dtype, &of_logits);
            let found = rig.read(&grads.gates.unwrap());
            assert_within(&found, &of_logits, relative, absolute, &gradient("logits'"));
            if with_initial {
                rig.check(&grads.initial.unwrap(), &of_initial, &gradient("initial"));
            }
        });
    }

    /// The initial state, if `wanted`, and the same or zeros on the host.
    fn initial(&self, rig: &Rig, wanted: bool) -> (Option<TensorHandle>, Array) {
        let starts = random(&self.course.initial_shape(&self.shape), 4);
        let (initial, host) = rig.input(&starts.map(|value| value * f64::from(wanted)));
        (wanted.then_some(initial), host)
    }
}

in_every_variant!(sum_kernels);
in_every_variant!(recurrence_kernels);

fn sum_kernels(rig: &Rig) {
    for trial in [
        Trial::new(&[700, 15], &[1], None, 0),
        Trial::new(&[3, 9001], &[1], Some(Strategy::LookBack), 1),
        Trial::new(&[2, 700, 24], &[1], Some(Strategy::LookBack), 2).segmented(40),
        Trial::new(&[5, 6, 8], &[0, 2], None, 3),
    ] {
        trial.check_scan(rig, OPS[0]);
    }
}

fn recurrence_kernels(rig: &Rig) {
    Trial::new(&[3, 4800], &[1], Some(Strategy::RunningPrefix), 0).check_recurrence(rig, true);
    Trial::new(&[300, 12], &[0], Some(Strategy::LookBack), 3)
        .segmented(9)
        .check_recurrence(rig, true);
}

/// Makes a module for each regime, with a test for each operator.
macro_rules! regimes {
    ($($name:ident: $dtype:ident, $force:ident, $trial:expr;)+) => {$(
        mod $name {
            use super::*;

            fn run(check: impl Fn(&Trial, &Rig)) {
                if let Some(rig) = Rig::new(DType::$dtype, Layout::Dense, Force::$force) {
                    check(&$trial, &rig);
                }
            }

            #[test]
            fn sum_and_extrema() {
                run(|trial, rig| [0, 2, 3].into_iter().for_each(|op| trial.check_scan(rig, OPS[op])));
            }

            #[test]
            fn product_and_log_sum_exp() {
                run(|trial, rig| [1, 4].into_iter().for_each(|op| trial.check_scan(rig, OPS[op])));
            }

            #[test]
            fn recurrence() {
                run(|trial, rig| trial.check_recurrence(rig, trial.shape[0] % 2 == 1));
            }
        }
    )+};
}

regimes! {
    short_rows: F32, Nothing, Trial::new(&[901, 7], &[1], None, 1);
    short_packed_rows: F16, OtherCollectives, Trial::new(&[301, 21], &[1], None, 2).segmented(5);
    long_rows: BF16, Nothing, Trial::new(&[2, 8192], &[1], Some(Strategy::RunningPrefix), 3);
    long_odd_rows: F32, OtherCollectives, Trial::new(&[5, 4099], &[1], Some(Strategy::RunningPrefix), 1);
    one_huge_row: F32, Nothing, Trial::new(&[20_001], &[0], Some(Strategy::LookBack), 0);
    one_packed_row: F64, Nothing, Trial::new(&[9001], &[0], Some(Strategy::LookBack), 3).segmented(200);
    many_lanes: F32, Nothing, Trial::new(&[3, 37, 200], &[1], Some(Strategy::Serial), 1);
    odd_lanes: F32, Nothing, Trial::new(&[600, 5], &[0], Some(Strategy::RunningPrefix), 2);
    tall_and_thin: F32, OtherCollectives, Trial::new(&[2501, 16], &[0], Some(Strategy::LookBack), 3);
}

in_every_variant! {
    gated_kernels: padded(F32, Padded, Nothing), bf16(BF16, Padded, Nothing),
}

fn gated_kernels(rig: &Rig) {
    Trial::new(&[2, 700, 24], &[1], Some(Strategy::LookBack), 0).check_gated(rig, false);
}

in_every_variant! {
    coarsened_cubes: f32(F32, Dense, Nothing), bf16(BF16, Dense, Nothing), f64(F64, Padded, Nothing),
}

/// On a GPU, steps of 8 KiB are cut differently. These pass one window, and leave a chain part-filled.
fn coarsened_cubes(rig: &Rig) {
    let lanes = (8 << 10) / rig.dtype.size() + 6;
    let steps = if is_gpu() { 390 } else { 40 };
    if !is_gpu() {
        announce_once("this device is not a GPU, so coarsened tiles are not tested".to_owned());
    }
    Trial::new(&[2, steps, lanes / 2], &[1], None, 0).check_gated(rig, false);
    Trial::new(&[steps, lanes], &[0], None, 3)
        .segmented(9)
        .check_gated(rig, true);
}

in_every_variant! { integer_kernels: i32(I32, Dense, Nothing), i64(I64, Padded, Nothing), }

fn integer_kernels(rig: &Rig) {
    let trial = Trial::new(&[2, 9001], &[1], Some(Strategy::LookBack), 0);
    for (op, oracle_op) in &OPS[..4] {
        // Factors of 1 and -1 keep a product in range.
        let whole = |value: f64| {
            if *op == ScanOp::Prod {
                value.signum()
            } else {
                (value * 32.0).round()
            }
        };
        let (x, host) = rig.input(&random(&trial.shape, 1).map(whole));
        let found = trial.with_spec(rig, |spec| kernels::scan(&rig.launcher(), x, *op, spec));
        let (expected, _) = oracle::scan(&host, *oracle_op, &trial.course, &host);
        assert_exact(&rig.read(&found.unwrap()), &expected, &format!("{op:?}"));
    }
}

in_every_variant! { frozen_gates: dense(F32, Dense, Nothing), }

/// With no gradient for the gates, the backward passes read no states.
fn frozen_gates(rig: &Rig) {
    let (on, trial) = (rig.launcher(), Trial::new(&[2, 300, 8], &[1], None, 0));
    let (gates, host_gates) = rig.input(&random_gates(&trial.shape));
    let (grad, host_grad) = rig.input(&random(&trial.shape, 2));
    let (initial, host_initial) = rig.input(&random(&[2, 1, 8], 4));
    let hosts = [&host_gates, &host_grad, &host_initial];
    trial.with_spec(rig, |spec| {
        let start = Some(&initial);
        let linear =
            kernels::linear_recurrence_backward(&on, &gates, None, start, grad.clone(), spec);
        let gated =
            kernels::gated_recurrence_backward(&on, &gates, None, start, grad.clone(), spec);
        let (_, of_linear) = oracle::recurrence(hosts, &trial.course, &host_grad);
        let (value, of_gated) = oracle::gated_recurrence(hosts, &trial.course, &host_grad);
        for (found, [_, of_inputs, of_initial]) in [(linear, of_linear), (gated, of_gated)] {
            let found = found.unwrap();
            assert!(found.gates.is_none());
            rig.check(&found.inputs, &of_inputs, "inputs' gradient");
            rig.check(&found.initial.unwrap(), &of_initial, "initial gradient");
        }
        let states = kernels::gated_recurrence(&on, &gates, grad, start, spec).unwrap();
        rig.check(&states, &value, "gated states");
    });
}

/// Falling back on late partitions, for their aggregates or prefixes, must give the very same bits.
#[test]
fn a_stalled_look_back_gives_the_same_bits() {
    let Some(rig) = Rig::new(DType::F32, Layout::Dense, Force::SmallCubes) else {
        return;
    };
    for (shape, packed) in [
        (&[36_000][..], false),
        (&[700, 32], false),
        (&[36_000], true),
    ] {
        let (x, host) = rig.input(&random(shape, 1).map(|value| f64::from(value as f32 / 3.0)));
        let mut trial = Trial::new(shape, &[0], None, 0);
        if packed {
            trial = trial.segmented(900);
        }
        let [on_time, stalled] = [Strategy::LookBack, Strategy::LookBackStalled].map(|strategy| {
            trial.strategy = Some(strategy);
            trial.with_spec(&rig, |spec| {
                kernels::scan(&rig.launcher(), x.clone(), ScanOp::Sum, spec).unwrap()
            })
        });
        rig.check(
            &on_time,
            &oracle::scan(&host, Op::Sum, &trial.course, &host).0,
            "on_time",
        );
        assert_exact(&rig.read(&stalled), &rig.read(&on_time), "stalled");
    }
}

#[test]
fn a_stalled_gated_look_back_gives_the_same_bits() {
    let Some(rig) = Rig::new(DType::F32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let shape = if is_gpu() { [390, 2054] } else { [390, 6] };
    let [logits, inputs, grad] = [1, 2, 3].map(|seed| rig.input(&random(&shape, seed)).0);
    let [on_time, stalled] = [Strategy::LookBack, Strategy::LookBackStalled].map(|strategy| {
        Trial::new(&shape, &[0], Some(strategy), 0).with_spec(&rig, |spec| {
            let on = rig.launcher();
            let states =
                kernels::gated_recurrence(&on, &logits, inputs.clone(), None, spec).unwrap();
            let kept = Some((&states, &inputs));
            let grads =
                kernels::gated_recurrence_backward(&on, &logits, kept, None, grad.clone(), spec)
                    .unwrap();
            [states, grads.inputs, grads.gates.unwrap()].map(|result| rig.read(&result))
        })
    });
    for (stalled, on_time) in stalled.iter().zip(&on_time) {
        assert!(largest_magnitude(on_time) > 0.0);
        assert_exact(stalled, on_time, "stalled");
    }
}

/// Carries the last non-zero element forward, which does not commute.
struct FillForward;

#[cube]
impl Operator for FillForward {
    type Parts = Const<1>;

    fn identity() -> State<Const<1>> {
        Vector::new(Acc::from_int(0))
    }

    fn lift(x: Acc) -> State<Const<1>> {
        Vector::new(x)
    }

    fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
        select(Self::value(later) == Acc::from_int(0), earlier, later)
    }

    fn value(state: State<Const<1>>) -> Acc {
        state.extract(0usize)
    }
}

#[test]
fn a_users_operator_keeps_its_order() {
    let Some(rig) = Rig::new(DType::I32, Layout::Dense, Force::Nothing) else {
        return;
    };
    let (x, _) = rig.input(&Array::from_fn(&[50_000], |i| {
        if i % 7001 == 0 { i as f64 } else { 0.0 }
    }));
    let filled =
        kernels::scan_with::<FillForward>(&rig.launcher(), x, &ScanSpec::new(&[0])).unwrap();
    rig.check(
        &filled,
        &Array::from_fn(&[50_000], |i| (i / 7001 * 7001) as f64),
        "filled",
    );
}
