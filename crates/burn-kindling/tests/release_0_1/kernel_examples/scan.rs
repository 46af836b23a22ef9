//! The examples of the scans and recurrences.

use kindling_kernels::{KernelError, Launcher, TensorHandle};

mod infinity_example {
    use cubecl::prelude::*;
    use kindling_kernels::scan::{Acc, State, infinity};
    /// The identity of a running minimum.
    #[cube]
    fn no_minimum_yet() -> State<Const<1>> {
        Vector::new(infinity::<Acc>())
    }
}

fn scan_backward_example() {
    use kindling_kernels::scan::{ScanOp, ScanSpec, scan, scan_backward};
    /// With `x` of `[2, 3]` and `grad` of `[1, 1]`, gives `[2, 6]` and `[4, 2]`.
    fn both_passes(
        launcher: &Launcher,
        x: &TensorHandle,
        grad: TensorHandle,
    ) -> Result<[TensorHandle; 2], KernelError> {
        let spec = ScanSpec::new(&[0]);
        // The clone shares `x`'s buffer, which keeps the forward pass from overwriting it.
        let products = scan(launcher, x.clone(), ScanOp::Prod, &spec)?;
        Ok([
            products,
            scan_backward(launcher, Some(x), grad, ScanOp::Prod, &spec)?,
        ])
    }
}

fn scan_example() {
    use kindling_kernels::scan::{ScanOp, ScanSpec, scan};
    /// Turns `[3, 1, 2]` into `[0, 3, 4]`.
    fn offsets(launcher: &Launcher, lengths: TensorHandle) -> Result<TensorHandle, KernelError> {
        let mut spec = ScanSpec::new(&[0]);
        spec.exclusive = true;
        scan(launcher, lengths, ScanOp::Sum, &spec)
    }
}

fn scan_with_example() {
    use cubecl::prelude::*;
    use kindling_kernels::scan::{Acc, Operator, ScanSpec, State, scan_with};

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

    /// Turns `[3, 0, 0, 5, 0]` into `[3, 3, 3, 5, 5]`.
    fn fill_forward(client: &Client, x: TensorHandle) -> Result<TensorHandle, KernelError> {
        scan_with::<FillForward>(&Launcher::new(client), x, &ScanSpec::new(&[0]))
    }
}

fn linear_recurrence_example() {
    use kindling_kernels::scan::{ScanSpec, linear_recurrence};
    /// With `gates` of 0.5 throughout, turns `[4, 0, 1]` into `[4, 2, 2]`.
    fn decaying_sum(
        launcher: &Launcher,
        gates: &TensorHandle,
        inputs: TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        linear_recurrence(launcher, gates, inputs, None, &ScanSpec::new(&[0]))
    }
}

fn gated_recurrence_example() {
    use kindling_kernels::scan::{ScanSpec, gated_recurrence};
    /// A minimal GRU over `[batch, time, width]`, from an `initial` state of `[batch, 1, width]`.
    fn min_gru(
        launcher: &Launcher,
        logits: &TensorHandle,
        inputs: TensorHandle,
        initial: &TensorHandle,
    ) -> Result<TensorHandle, KernelError> {
        gated_recurrence(
            launcher,
            logits,
            inputs,
            Some(initial),
            &ScanSpec::new(&[1]),
        )
    }
}

fn linear_recurrence_backward_example() {
    use kindling_kernels::scan::*;
    /// All three tensors are `[time, width]`, as are the gradients of the gates and the inputs.
    fn gradients(
        launcher: &Launcher,
        gates: &TensorHandle,
        inputs: TensorHandle,
        grad: TensorHandle,
    ) -> Result<RecurrenceGrads, KernelError> {
        let spec = ScanSpec::new(&[0]);
        let states = linear_recurrence(launcher, gates, inputs, None, &spec)?;
        linear_recurrence_backward(launcher, gates, Some(&states), None, grad, &spec)
    }
}

fn gated_recurrence_backward_example() {
    use kindling_kernels::scan::*;
    /// All three tensors are `[time, width]`, as are the gradients of the logits and the inputs.
    fn gradients(
        launcher: &Launcher,
        logits: &TensorHandle,
        inputs: &TensorHandle,
        grad: TensorHandle,
    ) -> Result<RecurrenceGrads, KernelError> {
        let spec = ScanSpec::new(&[0]);
        let states = gated_recurrence(launcher, logits, inputs.clone(), None, &spec)?;
        gated_recurrence_backward(launcher, logits, Some((&states, inputs)), None, grad, &spec)
    }
}

#[test]
#[expect(unused_assignments)]
fn scan_spec_new_example() {
    use kindling_kernels::scan::ScanSpec;
    let mut spec = ScanSpec::new(&[1]);
    assert!(!spec.exclusive && !spec.reverse);
    // From the end of each row to its start.
    spec.reverse = true;
}

#[test]
fn initial_shape_example() -> Result<(), kindling_kernels::KernelError> {
    use kindling_kernels::ragged::SegmentTable;
    use kindling_kernels::scan::initial_shape;
    assert_eq!(initial_shape(&[5, 8], &[0], None)?, [1, 8]);
    let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
    assert_eq!(initial_shape(&[5, 8], &[0], Some(counts))?, [2, 8]);
    Ok(())
}
