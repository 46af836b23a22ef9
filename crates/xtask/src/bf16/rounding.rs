//! libgcc's two conversions to bf16, as a shared library of their own.
//!
//! A bf16 is returned in the low half of a float register, so here it is the low half of an `f32`.

/// Rounds to the nearest bf16, and a tie to the even one.
#[unsafe(no_mangle)]
pub extern "C" fn __truncsfbf2(value: f32) -> f32 {
    const QUIET: u32 = 0x40;
    let bits = value.to_bits();
    let upper = bits >> 16;
    f32::from_bits(if value.is_nan() {
        upper | QUIET
    } else {
        (bits + 0x7fff + (upper & 1)) >> 16
    })
}

/// As [`__truncsfbf2`]. The step to `f32` rounds to odd, so that it cannot make a false tie.
#[unsafe(no_mangle)]
pub extern "C" fn __truncdfbf2(value: f64) -> f32 {
    let nearest = value as f32;
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    let inexact = u32::from(f64::from(nearest) != value);
    __truncsfbf2(f32::from_bits(towards_zero | inexact))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widened(bf16: u32) -> f32 {
        f32::from_bits(bf16 << 16)
    }

    #[test]
    fn every_gap_splits_at_its_middle() {
        for below in (0..0x7f80).chain(0x8000..0xff80) {
            let (above, even) = (below + 1, below + (below & 1));
            let middle = below << 16 | 0x8000;
            let cases = [
                (below << 16, below),
                (middle - 1, below),
                (middle, even),
                (middle + 1, above),
            ];
            for (bits, expected) in cases {
                let value = f32::from_bits(bits);
                assert_eq!(__truncsfbf2(value).to_bits(), expected);
                assert_eq!(__truncdfbf2(value.into()).to_bits(), expected);
            }
            let middle = f64::from(f32::from_bits(middle));
            assert_eq!(__truncdfbf2(middle * (1.0 - 1e-15)).to_bits(), below);
            assert_eq!(__truncdfbf2(middle * (1.0 + 1e-15)).to_bits(), above);
        }
    }

    #[test]
    fn nan_stays_and_overflow_is_infinite() {
        for nan in [0x7f80_0001, u32::MAX].map(f32::from_bits) {
            assert!(widened(__truncsfbf2(nan).to_bits()).is_nan());
            assert!(widened(__truncdfbf2(nan.into()).to_bits()).is_nan());
        }
        for huge in [f64::MIN, f64::NEG_INFINITY] {
            assert_eq!(widened(__truncdfbf2(huge).to_bits()), f32::NEG_INFINITY);
        }
    }
}
