//! The rotary position embedding, which turns pairs of each head's elements by angles that grow
//! with the row's position.
//!
//! A unit takes two vectors of a head, which make `N` pairs, and the same two of a few more heads,
//! which share their angles. The gradient is the opposite turn, so one kernel serves both passes.

mod angle;
mod frequencies;
mod policy;

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

pub use self::frequencies::Frequencies;
use self::frequencies::Spectrum;
use self::policy::HEADS_PER_UNIT;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Order, Output, Strided, Target, TensorHandle,
    accumulator, check,
};
use crate::primitives::math::{nan, saturated};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// Where each row's position comes from.
#[derive(Clone, Debug)]
pub enum Positions {
    /// They count from 0 in each segment.
    Segments(DeviceSegments),
    /// One integer for each row.
    Given(TensorHandle),
}

/// Which elements make pairs, and which way they turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// The elements at the start of each head that turn.
    pub dims: usize,
    /// Whether a pair is two neighbours, and not two elements that are `dims / 2` apart.
    pub interleaved: bool,
    /// Whether to turn the opposite way, as the gradient does.
    pub inverse: bool,
}

impl Rotation {
    /// Checks that heads of `dim` elements can turn so. A table is given by its shape.
    pub fn check(&self, dim: usize, frequencies: Frequencies<&[usize]>) -> Result<(), KernelError> {
        let dims = self.dims;
        let message = match frequencies {
            _ if dims % 2 != 0 => format!("the `dims` that turn must be even, not {dims}"),
            _ if dims > dim => format!("`dims` is {dims}, but each head has only {dim} elements"),
            Frequencies::Base(base) if !(1.0..f64::INFINITY).contains(&base) => {
                format!("`base` must be finite and at least 1, not {base}")
            }
            Frequencies::Table(shape) if shape != [dims / 2] => {
                let expected = format!("one for each pair, [{}],", dims / 2);
                return Err(check::wrong_shape("frequencies", shape, expected));
            }
            _ => return Ok(()),
        };
        Err(KernelError::Argument(message))
    }
}

/// Turns `x`, which is `[rows, heads, dim]`.
pub fn rotate(
    launcher: &Launcher,
    x: TensorHandle,
    positions: &Positions,
    frequencies: &Frequencies,
    rotation: Rotation,
) -> Result<TensorHandle, KernelError> {
    check::float("x", &x)?;
    let [rows, heads, dim] = x.shape()[..] else {
        return Err(check::wrong_shape(
            "x",
            x.shape(),
            "[rows, heads, dim]".into(),
        ));
    };
    let (segments, given) = match positions {
        Positions::Segments(segments) => {
            segments.counts.packed_width("x", &[rows, heads * dim])?;
            (Some(segments), None)
        }
        Positions::Given(given) => {
            check::shape("positions", given, &[rows])?;
            check::index_type(given.dtype, 0)?;
            (None, Some(given))
        }
    };
    let table = match frequencies {
        Frequencies::Base(base) => rotation
            .check(dim, Frequencies::Base(*base))
            .map(|()| None)?,
        Frequencies::Table(table) => {
            rotation.check(dim, Frequencies::Table(table.shape()))?;
            check::float("frequencies", table)?;
            check::dtype("frequencies", table, accumulator(table.dtype))?;
            Some(table)
        }
    };
    if rows * heads * rotation.dims == 0 {
        return Ok(x);
    }

    let pairs = rotation.dims / 2;
    let width = launcher.vector_width_dividing(x.dtype, pairs | dim);
    let out = Output::reusing(launcher, &x, &Order::logical(3), width);
    let batches = heads.div_ceil(HEADS_PER_UNIT);
    let (vectors, units) = (dim / width, launcher.units());
    let per_head = vectors.div_ceil(2);
    let tensors = [&x, &out.tensor].into_iter().chain(given).chain(table);
    let grid = launcher.grid((rows * batches * per_head).div_ceil(units), units, tensors)?;
    // SAFETY: `Strided` and `Target` keep every access within its tensor, and only rows that exist
    // are looked up in the segments.
    unsafe {
        rotary::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::row_major(&x, width),
            out.arg(),
            segments.map(DeviceSegments::arg),
            given.map(|given| Strided::row_major(given, 1)),
            Spectrum::arg(frequencies, pairs),
            HeadsLaunch::new(
                rows,
                heads,
                vectors,
                pairs / width,
                per_head,
                batches,
                heads.div_ceil(batches),
                rotation.interleaved,
            ),
            u32::from(rotation.inverse),
            [
                x.dtype,
                accumulator(x.dtype),
                table.map_or(f32::elem_type_native(), |table| table.dtype),
                given.map_or(i32::elem_type_native(), |given| given.dtype),
            ],
        );
    }
    Ok(out.finish())
}

/// How units divide the heads.
#[derive(CubeType, CubeLaunch)]
struct Heads {
    rows: usize,
    count: usize,
    /// The vectors in a head.
    vectors: usize,
    /// The units of a head that turn their vectors. The rest copy theirs.
    turning_units: usize,
    units_per_head: FastDivmod<usize>,
    /// The batches of heads in a row.
    batches: FastDivmod<usize>,
    #[cube(comptime)]
    per_batch: usize,
    #[cube(comptime)]
    interleaved: bool,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn rotary<E: Float, A: Float, F: Float, I: Int, N: Size>(
    x: &Strided<E, N>,
    out: &mut Target<E, N>,
    segments: &Optional<Boundaries>,
    given: &Optional<Strided<I, Const<1>>>,
    spectrum: &Spectrum<F>,
    heads: &Heads,
    inverse: u32,
    #[define(E, A, F, I)] _types: [ElemType; 4],
) {
    let unit = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    let (rest, place) = heads.units_per_head.div_mod(unit);
    let (row, batch) = heads.batches.div_mod(rest);
    if row >= heads.rows {
        terminate!();
    }
    let (per_batch, interleaved) = (comptime!(heads.per_batch), comptime!(heads.interleaved));
    let turns = place < heads.turning_units;
    // Neighbouring units take neighbouring vectors, unless that would part an interleaved pair.
    let width = N::value();
    let has_whole_pairs = comptime!(interleaved && width > 1);
    let apart = turns & comptime!(!interleaved || has_whole_pairs).runtime();
    let first = select(apart, place, 2 * place);
    let second = first + select(apart, heads.turning_units, 1usize);

    let mut firsts = Array::<Vector<E, N>>::new(per_batch);
    let mut seconds = Array::<Vector<E, N>>::new(per_batch);
    #[unroll]
    for item in 0..per_batch {
        let start = (row * heads.count + batch * per_batch + item) * heads.vectors;
        firsts[item] = x.vector(start + first);
        seconds[item] = x.vector(start + second);
    }

    let position = position_of::<I, A>(segments, given, row);
    let run = comptime!(if has_whole_pairs { width / 2 } else { width });
    let (sines, cosines) = spectrum.at::<A, N>(
        place * run,
        heads.turning_units * run,
        run,
        position.distance,
    );
    let sign = select(inverse == 0, position.sign, -position.sign);
    let sines = sines * Vector::new(sign);
    #[unroll]
    for item in 0..per_batch {
        let (to_first, to_second) = turned::<A, N>(
            Vector::cast_from(firsts[item]),
            Vector::cast_from(seconds[item]),
            sines,
            cosines,
            interleaved,
        );
        let head = batch * per_batch + item;
        let start = (row * heads.count + head) * heads.vectors;
        if head < heads.count {
            out.write(
                start + first,
                select(turns, Vector::cast_from(to_first), firsts[item]),
            );
            if second < heads.vectors {
                out.write(
                    start + second,
                    select(turns, Vector::cast_from(to_second), seconds[item]),
                );
            }
        }
    }
}

/// A row's position.
#[derive(CubeType)]
struct Position<A: Float> {
    distance: u32,
    /// This is 1 or -1, or NaN for a position that is out of range.
    sign: A,
}

#[cube]
fn position_of<I: Int, A: Float>(
    segments: &Optional<Boundaries>,
    given: &Optional<Strided<I, Const<1>>>,
    row: usize,
) -> Position<A> {
    let one = A::new(1.0f32);
    #[comptime]
    match segments {
        Optional::Some(segments) => Position::<A> {
            distance: (row - segments.start(segments.id(row))) as u32,
            sign: one,
        },
        Optional::None => {
            let position = saturated::<I>(given.unwrap().element(row));
            let distance = select(position < 0, -position, position) as u32;
            let sign = select(position < 0, -one, one);
            Position::<A> {
                distance,
                sign: select(distance < 0x7fff_ffff, sign, nan::<A>()),
            }
        }
    }
}

/// Turns the pairs that two vectors hold: lane by lane, or else neighbours through both vectors.
#[cube]
fn turned<A: Float, N: Size>(
    first: Vector<A, N>,
    second: Vector<A, N>,
    sines: Vector<A, N>,
    cosines: Vector<A, N>,
    #[comptime] interleaved: bool,
) -> (Vector<A, N>, Vector<A, N>) {
    let width = N::value();
    let mut slots = Array::<A>::new(comptime!(2 * width));
    #[unroll]
    for lane in 0..width {
        slots[lane] = first.extract(lane);
        slots[comptime!(width + lane)] = second.extract(lane);
    }
    #[unroll]
    for pair in 0..width {
        let left = comptime!(if interleaved { 2 * pair } else { pair });
        let right = comptime!(left + if interleaved { 1 } else { width });
        let a = slots[left];
        let b = slots[right];
        let (sin, cos) = (sines.extract(pair), cosines.extract(pair));
        slots[left] = a * cos - b * sin;
        slots[right] = a * sin + b * cos;
    }
    let mut to_first = Vector::<A, N>::empty();
    let mut to_second = Vector::<A, N>::empty();
    #[unroll]
    for lane in 0..width {
        to_first.insert(lane, slots[lane]);
        to_second.insert(lane, slots[comptime!(width + lane)]);
    }
    (to_first, to_second)
}
