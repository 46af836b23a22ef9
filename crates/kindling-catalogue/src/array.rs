/// A dense row-major array.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dim.
    pub shape: Vec<usize>,
    /// The elements, with the last dim running fastest.
    pub data: Vec<f64>,
}

impl Array {
    /// An array of these elements, which must fill `shape`.
    pub fn new(shape: &[usize], data: impl Into<Vec<f64>>) -> Self {
        let data = data.into();
        assert_eq!(
            data.len(),
            shape.iter().product::<usize>(),
            "data for {shape:?}"
        );
        Self {
            shape: shape.to_vec(),
            data,
        }
    }

    /// An array whose element number `i` is `element(i)`.
    pub fn from_fn(shape: &[usize], element: impl FnMut(usize) -> f64) -> Self {
        Self::new(
            shape,
            (0..shape.iter().product()).map(element).collect::<Vec<_>>(),
        )
    }

    /// An array of one value.
    pub fn full(shape: &[usize], value: f64) -> Self {
        Self::from_fn(shape, |_| value)
    }

    /// Applies `f` to each element.
    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self::from_fn(&self.shape, |i| f(self.data[i]))
    }

    /// The largest magnitude among the finite elements.
    pub fn largest_magnitude(&self) -> f64 {
        let finite = self.data.iter().filter(|value| value.is_finite());
        finite.fold(0.0, |largest, value| value.abs().max(largest))
    }

    /// The index along each dim of element number `position`.
    pub fn coordinates(&self, mut position: usize) -> Vec<usize> {
        let mut coordinates = self.shape.clone();
        for index in coordinates.iter_mut().rev() {
            (position, *index) = (position / *index, position % *index);
        }
        coordinates
    }

    /// The number of the element at `coordinates`.
    pub fn position(&self, coordinates: &[usize]) -> usize {
        let dims = self.shape.iter().zip(coordinates);
        dims.fold(0, |position, (size, index)| position * size + index)
    }
}
