//! Any scan, seen as a forward scan along the rows of a matrix.

use burn::tensor::kind::{Basic, Numeric};
use burn::tensor::{Bool, Device, Int, Tensor};

use crate::Segments;
use crate::scan::params::ScanParams;
use crate::stock::indices;

pub(super) struct Rows {
    shape: Vec<usize>,
    /// The other dims, then the scanned ones.
    order: Vec<usize>,
    count: usize,
    /// The sequences along each row, in the order that they are scanned.
    pub lengths: Vec<usize>,
    /// Each column's position within its sequence.
    positions: Tensor<1, Int>,
    exclusive: bool,
    reverse: bool,
}

impl Rows {
    pub fn new<const D: usize>(
        shape: [usize; D],
        params: &ScanParams,
        segments: Option<&Segments>,
        device: &Device,
    ) -> Self {
        let others: Vec<usize> = (0..D).filter(|dim| !params.dims.contains(dim)).collect();
        let size = |dims: &[usize]| dims.iter().map(|&dim| shape[dim]).product();
        let mut lengths = segments.map_or(vec![size(&params.dims)], |segments| {
            segments.lengths().to_vec()
        });
        if params.reverse {
            lengths.reverse();
        }
        Self {
            shape: shape.to_vec(),
            order: [&others[..], &params.dims].concat(),
            count: size(&others),
            positions: indices(lengths.iter().flat_map(|&len| 0..len), device),
            lengths,
            exclusive: params.exclusive,
            reverse: params.reverse,
        }
    }

    pub fn arrange<const D: usize, K: Basic>(&self, x: Tensor<D, K>) -> Tensor<2, K> {
        let columns = x.shape().num_elements() / self.count;
        let order: [usize; D] = std::array::from_fn(|position| self.order[position]);
        self.flip_if_reverse(x.permute(order).reshape([self.count, columns]))
    }

    /// Gives each element the entry of its sequence, from a tensor that has one for each.
    pub fn broadcast<const D: usize>(&self, per_sequence: Tensor<D>) -> Tensor<2> {
        let ids = self
            .lengths
            .iter()
            .enumerate()
            .flat_map(|(id, &len)| std::iter::repeat_n(id, len));
        self.arrange(per_sequence)
            .select(1, indices(ids, &self.positions.device()))
    }

    /// Undoes [`Self::arrange`] on an inclusive scan. If exclusive, sequences open with `starts`.
    pub fn finish<const D: usize, K: Basic>(
        &self,
        mut scanned: Tensor<2, K>,
        starts: Tensor<2, K>,
    ) -> Tensor<D, K> {
        if self.exclusive {
            scanned = self.shift_within_sequences(scanned, starts);
        }
        let permuted: [usize; D] = std::array::from_fn(|position| self.shape[self.order[position]]);
        let mut inverse = [0; D];
        for (position, &dim) in self.order.iter().enumerate() {
            inverse[dim] = position;
        }
        self.flip_if_reverse(scanned)
            .reshape(permuted)
            .permute(inverse)
    }

    /// Each element's predecessor in its sequence or, where it has none, its entry of `starts`.
    pub fn shift_within_sequences<K: Basic>(
        &self,
        values: Tensor<2, K>,
        starts: Tensor<2, K>,
    ) -> Tensor<2, K> {
        starts.mask_where(self.reaches_back(1), shift(values, 1))
    }

    /// Marks the elements whose sequence also holds the one `distance` before.
    pub fn reaches_back(&self, distance: usize) -> Tensor<2, Bool> {
        let [columns] = self.positions.dims();
        let reaches = self.positions.clone().greater_equal_elem(distance as i64);
        reaches.unsqueeze::<2>().expand([self.count, columns])
    }

    /// The distance of each round of doubling.
    pub fn distances(&self) -> impl Iterator<Item = usize> {
        let longest = self.lengths.iter().copied().max().unwrap_or(0);
        (0..)
            .map(|round| 1 << round)
            .take_while(move |&distance| distance < longest)
    }

    /// The inclusive scan of `x` under `join(earlier, later)`.
    pub fn hillis_steele<K: Numeric>(
        &self,
        x: Tensor<2, K>,
        join: impl Fn(Tensor<2, K>, Tensor<2, K>) -> Tensor<2, K>,
    ) -> Tensor<2, K> {
        self.distances().fold(x, |x, distance| {
            let joined = join(shift(x.clone(), distance), x.clone());
            x.mask_where(self.reaches_back(distance), joined)
        })
    }

    fn flip_if_reverse<K: Basic>(&self, x: Tensor<2, K>) -> Tensor<2, K> {
        if self.reverse { x.flip([1]) } else { x }
    }
}

/// Moves each row's elements `distance` to the right, and fills in with zeros.
pub(super) fn shift<K: Basic>(x: Tensor<2, K>, distance: usize) -> Tensor<2, K> {
    let [rows, columns] = x.dims();
    let zeros = Tensor::zeros([rows, distance], (&x.device(), x.dtype()));
    Tensor::cat(vec![zeros, x], 1).narrow(1, 0, columns)
}
