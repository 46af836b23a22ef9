//! Where a scan or a recurrence runs, in the form that the backends take.

use burn::tensor::{Tensor, kind::Numeric};
use kindling_kernels::ragged::DeviceSegments;
use kindling_kernels::scan::{ScanSpec, check_dims};

use super::ScanOptions;
use crate::Segments;
use crate::check::{require, same_device};

/// A scan's options, checked against its tensor.
#[derive(Clone, Debug)]
pub(super) struct ScanParams {
    pub dims: Vec<usize>,
    pub exclusive: bool,
    pub reverse: bool,
}

impl ScanParams {
    #[track_caller]
    pub fn checked<const D: usize, K: Numeric>(
        op: &str,
        x: &Tensor<D, K>,
        options: &ScanOptions,
    ) -> Self {
        let (shape, segments) = (x.dims(), options.segments.as_ref());
        let dims = require(op, options.resolve_dims(&shape));
        let counts = segments.map(Segments::counts);
        require(op, check_dims(&shape, &dims, counts));
        if let Some(segments) = segments {
            same_device(op, "segments", &segments.device(), &x.device());
        }
        Self {
            dims,
            exclusive: options.exclusive,
            reverse: options.reverse,
        }
    }

    pub fn spec<'a>(&'a self, segments: &'a Option<DeviceSegments>) -> ScanSpec<'a> {
        let mut spec = ScanSpec::new(&self.dims);
        (spec.exclusive, spec.reverse) = (self.exclusive, self.reverse);
        spec.segments = segments.as_ref();
        spec
    }
}
