// An extension trait takes its tensors one by one.
#![allow(clippy::too_many_arguments)]

use burn::backend::autodiff::{Autodiff, checkpoint::strategy::CheckpointStrategy};
use burn::backend::tensor::{FloatTensor, IntTensor};
use burn::backend::{Backend, Dispatch, ExtensionType, backend_extension};
#[cfg(feature = "_cube")]
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use kindling_kernels::ragged::{DeviceSegments, SegmentCounts};
use kindling_kernels::scan::{self as kernels, ScanOp, ScanSpec};

use crate::Segments;
use crate::backend::autodiff::{Node, resized};
use crate::backend::burn;
#[cfg(feature = "_cube")]
use crate::backend::cube::{Site, device_segments, handle};
use crate::backend::optional::MaybeFloat;

/// A scan's options, checked against its tensor.
#[derive(Clone, Debug)]
pub(super) struct Course {
    pub dims: Vec<usize>,
    pub exclusive: bool,
    pub reverse: bool,
}

impl Course {
    fn spec<'a>(&'a self, segments: &'a Option<DeviceSegments>) -> ScanSpec<'a> {
        let mut spec = ScanSpec::new(&self.dims);
        (spec.exclusive, spec.reverse) = (self.exclusive, self.reverse);
        spec.segments = segments.as_ref();
        spec
    }
}

/// What a recurrence's first tensor holds: its gates, or the logits of what each step replaces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gating {
    Given,
    Logits,
}

#[derive(Clone, ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Restarts<B: Backend> {
    Never,
    At(IntTensor<B>, SegmentCounts),
}

impl Restarts<Dispatch> {
    pub fn at(segments: Option<&Segments>) -> Self {
        segments.map_or(Self::Never, |segments| {
            Self::At(segments.table(), segments.counts())
        })
    }
}

#[cfg(feature = "_cube")]
impl Restarts<CubeBackend> {
    fn segments(self) -> Option<DeviceSegments> {
        match self {
            Self::Never => None,
            Self::At(table, counts) => Some(device_segments(table, counts)),
        }
    }
}

impl<B: Backend, C: CheckpointStrategy> Restarts<Autodiff<B, C>> {
    fn inner(self) -> Restarts<B> {
        match self {
            Self::Never => Restarts::Never,
            Self::At(table, counts) => Restarts::At(table, counts),
        }
    }
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion, Autodiff)]
pub(super) trait ScanOps: Backend {
    #[fusion(dtype = x, shape = x)]
    fn float_scan(
        x: FloatTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> FloatTensor<Self>;

    #[fusion(dtype = x, shape = x)]
    fn int_scan(
        x: IntTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> IntTensor<Self>;

    #[fusion(dtype = inputs, shape = inputs)]
    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube: cfg(feature = "_cube"), Fusion)]
trait ScanGradOps: Backend {
    #[fusion(dtype = grad, shape = grad)]
    fn scan_backward(
        #[extension_type] x: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> FloatTensor<Self>;

    /// The gradients of the gates, if `states` are given; of the inputs; and of `initial`.
    #[fusion(meta = |_gates, states, _inputs, initial, grad, _restarts, _gating, _course| (states.clone(), grad.clone(), initial.clone()))]
    fn recurrence_backward(
        gates: FloatTensor<Self>,
        #[extension_type] states: MaybeFloat<Self>,
        #[extension_type] inputs: MaybeFloat<Self>,
        #[extension_type] initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        #[extension_type] restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>);
}

#[cfg(feature = "_cube")]
fn scan(x: CubeTensor, restarts: Restarts<CubeBackend>, op: ScanOp, course: Course) -> CubeTensor {
    let segments = restarts.segments();
    Site::of("scan", &x).run(|on| kernels::scan(on, handle(x), op, &course.spec(&segments)))
}

#[cfg(feature = "_cube")]
impl ScanOps for CubeBackend {
    fn float_scan(
        x: FloatTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> FloatTensor<Self> {
        scan(x, restarts, op, course)
    }

    fn int_scan(
        x: IntTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> IntTensor<Self> {
        scan(x, restarts, op, course)
    }

    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> FloatTensor<Self> {
        let (initial, segments) = (initial.get().map(handle), restarts.segments());
        let kernel = match gating {
            Gating::Given => kernels::linear_recurrence,
            Gating::Logits => kernels::gated_recurrence,
        };
        Site::of("recurrence", &gates).run(|on| {
            kernel(
                on,
                &handle(gates),
                handle(inputs),
                initial.as_ref(),
                &course.spec(&segments),
            )
        })
    }
}

#[cfg(feature = "_cube")]
impl ScanGradOps for CubeBackend {
    fn scan_backward(
        x: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> FloatTensor<Self> {
        let (x, segments) = (x.get().map(handle), restarts.segments());
        Site::of("scan", &grad).run(|on| {
            kernels::scan_backward(on, x.as_ref(), handle(grad), op, &course.spec(&segments))
        })
    }

    fn recurrence_backward(
        gates: FloatTensor<Self>,
        states: MaybeFloat<Self>,
        inputs: MaybeFloat<Self>,
        initial: MaybeFloat<Self>,
        grad: FloatTensor<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> (MaybeFloat<Self>, FloatTensor<Self>, MaybeFloat<Self>) {
        let (site, segments) = (Site::of("recurrence", &grad), restarts.segments());
        let [states, inputs, initial] =
            &[states, inputs, initial].map(|kept| kept.get().map(handle));
        let (states, initial, spec) = (states.as_ref(), initial.as_ref(), &course.spec(&segments));
        let (gates, grad) = (&handle(gates), handle(grad));
        let grads = site.launch(|on| match gating {
            Gating::Given => {
                kernels::linear_recurrence_backward(on, gates, states, initial, grad, spec)
            }
            Gating::Logits => {
                let both = states.zip(inputs.as_ref());
                kernels::gated_recurrence_backward(on, gates, both, initial, grad, spec)
            }
        });
        (
            site.maybe(grads.gates),
            site.tensor(grads.inputs),
            site.maybe(grads.initial),
        )
    }
}

impl<B: ScanOps + ScanGradOps, C: CheckpointStrategy> ScanOps for Autodiff<B, C> {
    fn float_scan(
        x: FloatTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> FloatTensor<Self> {
        let restarts = restarts.inner();
        let (kept_restarts, kept_course) = (restarts.clone(), course.clone());
        let (scanned, ()) = Node::<B, C, 1>::new([x])
            .keeping([op != ScanOp::Sum])
            .retained(
                |[x]| (B::float_scan(x, restarts, op, course), ()),
                move |pass| {
                    let [x] = pass.inputs.map(MaybeFloat::new);
                    [Some(B::scan_backward(
                        x,
                        pass.grad,
                        kept_restarts,
                        op,
                        kept_course,
                    ))]
                },
            );
        scanned
    }

    fn int_scan(
        x: IntTensor<Self>,
        restarts: Restarts<Self>,
        op: ScanOp,
        course: Course,
    ) -> IntTensor<Self> {
        B::int_scan(x, restarts.inner(), op, course)
    }

    fn linear_recurrence(
        gates: FloatTensor<Self>,
        inputs: FloatTensor<Self>,
        initial: MaybeFloat<Self>,
        restarts: Restarts<Self>,
        gating: Gating,
        course: Course,
    ) -> FloatTensor<Self> {
        match initial.get() {
            Some(initial) => record_recurrence::<B, C, 3>(
                [gates, inputs, initial],
                restarts.inner(),
                gating,
                course,
            ),
            None => record_recurrence::<B, C, 2>([gates, inputs], restarts.inner(), gating, course),
        }
    }
}

/// `tensors` are the gates, the inputs and, if there are three, the initial state.
fn record_recurrence<B: ScanOps + ScanGradOps, C: CheckpointStrategy, const N: usize>(
    tensors: [FloatTensor<Autodiff<B, C>>; N],
    restarts: Restarts<B>,
    gating: Gating,
    course: Course,
) -> FloatTensor<Autodiff<B, C>> {
    const INPUTS: usize = 1;
    let gates_tracked = tensors[0].is_tracked();
    let (kept_restarts, kept_course) = (restarts.clone(), course.clone());
    let reads_inputs = gates_tracked && gating == Gating::Logits;
    let keep = std::array::from_fn(|i| i != INPUTS || reads_inputs);
    let node = Node::<B, C, N>::new(tensors).keeping(keep);
    let (states, _) = node.retained(
        |tensors| {
            let [gates, inputs, initial] = resized(tensors.map(Some));
            let (gates, inputs) = gates.zip(inputs).expect("there are at least two tensors");
            let states = B::linear_recurrence(
                gates,
                inputs,
                MaybeFloat::new(initial),
                restarts,
                gating,
                course,
            );
            let saved = gates_tracked.then(|| states.clone());
            (states, saved)
        },
        move |pass| {
            let [gates, inputs, initial] = resized(pass.inputs);
            let (gates, states) = (
                gates.expect("the gates are kept"),
                MaybeFloat::new(pass.saved),
            );
            let (of_gates, of_inputs, of_initial) = B::recurrence_backward(
                gates,
                states,
                MaybeFloat::new(inputs),
                MaybeFloat::new(initial),
                pass.grad,
                kept_restarts,
                gating,
                kept_course,
            );
            resized([of_gates.get(), Some(of_inputs), of_initial.get()])
        },
    );
    states
}
