//! The types that say how a batch's rows are grouped.

use std::fmt::Debug;
use std::ops::Range;

use burn::tensor::{Bool, Device, Int, Tensor};
use burn_kindling::*;

use super::{Indices, Matrix};

type Mask = Tensor<1, Bool>;
type NewGraph = Result<Graph, GraphError>;
type NewSegments = Result<Segments, SegmentsError>;
type EdgeLists = Vec<(Vec<usize>, Vec<usize>, usize)>;

items! {
    Graph::from_edges => fn(&[usize], &[usize], usize, &Device) -> NewGraph;
    Graph::from_ids => fn(&Ids, &Ids) -> NewGraph;
    Graph::join => fn(EdgeLists, &Device) -> Result<(Graph, Segments), GraphError>;
    Graph::check => fn(&Graph) -> Result<(), GraphError>;
    Graph::to_device => fn(&Graph, &Device) -> Graph;
    Graph::device => fn(&Graph) -> Device;
    Graph::edges => fn(&Graph) -> usize;
    Graph::source_nodes => fn(&Graph) -> usize;
    Graph::target_nodes => fn(&Graph) -> usize;
    Graph::sources => fn(&Graph) -> &Ids;
    Graph::targets => fn(&Graph) -> &Ids;

    Ids::with_capacity => fn(usize, usize, &Device) -> Result<Ids, IdsError>;
    Ids::refill => fn(&mut Ids, &[usize]) -> Result<(), IdsError>;
    Ids::from_tensor_on_device::<2> => fn(Tensor<2, Int>, usize) -> Result<Ids, IdsError>;
    Ids::check => fn(&Ids) -> Result<(), IdsError>;

    Segments::with_capacity => fn(usize, usize, &Device) -> NewSegments;
    Segments::refill => fn(&mut Segments, &[usize]) -> Result<(), SegmentsError>;
    Segments::from_lengths_on_device => fn(Indices, usize) -> NewSegments;
    Segments::from_sorted_ids_on_device => fn(Indices, usize) -> NewSegments;
    Segments::from_start_flags => fn(Mask, usize) -> NewSegments;
    Segments::check => fn(&Segments) -> Result<(), SegmentsError>;
    Segments::select => fn(&Segments, &[usize]) -> Selection;
    Segments::slice => fn(&Segments, Range<usize>) -> Selection;
    Segments::repeat => fn(&Segments, usize) -> Selection;
    Segments::cat => fn(&[&Segments]) -> Segments;
    Segments::offsets_tensor => fn(&Segments) -> Indices;
    Segments::lengths_tensor => fn(&Segments) -> Indices;
    Segments::row_segments => fn(&Segments) -> Indices;
    Segments::row_positions => fn(&Segments) -> Indices;
    Segments::row_mask => fn(&Segments) -> Mask;
    Segments::segment_mask => fn(&Segments) -> Mask;
    Selection::segments => fn(&Selection) -> &Segments;
    Selection::gather::<1, Int> => fn(&Selection, Indices) -> Indices;

    RaggedExt::segment_first => fn(Indices, &Segments) -> Indices;
    RaggedExt::segment_last => fn(Mask, &Segments) -> Mask;
    RaggedExt::segment_broadcast => fn(Matrix, &Segments) -> Matrix;
    RaggedExt::pad_segments::<3> => fn(Matrix, &Segments, PadOptions) -> Tensor<3>;
    RaggedExt::unpad_segments::<2> => fn(Tensor<3>, &Segments) -> Matrix;
    RaggedExt::unpad_truncated::<2> => fn(Tensor<3>, &Segments) -> Matrix;
    RaggedFloatExt::segment_sum => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_mean => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_max => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_min => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_max_with_indices => fn(Matrix, &Segments) -> (Matrix, Tensor<2, Int>);
    RaggedFloatExt::segment_min_with_indices => fn(Matrix, &Segments) -> (Matrix, Tensor<2, Int>);
    RaggedFloatExt::segment_softmax => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_log_softmax => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_logsumexp => fn(Matrix, &Segments) -> Matrix;
    RaggedFloatExt::segment_windows::<2> => fn(Matrix, &Segments, usize, usize) -> Matrix;
}

const _: fn(Graph, Ids, Segments) = |graph, ids, segments| {
    fn resolves_to<E>(_: impl Future<Output = Result<(), E>>) {}
    resolves_to::<GraphError>(graph.check_async());
    resolves_to::<IdsError>(ids.check_async());
    resolves_to::<SegmentsError>(segments.check_async());
};

implements! { [Clone + Debug] Graph, Selection; }
