//! The UCI optical digits, built into the program. `README.md` here gives their source and licence.

use anyhow::{Context, Result};

/// The value of the darkest pixel; a blank one is 0.
pub const MAX_INK: u32 = 16;
pub const CLASSES: usize = 10;
/// An image's height and width.
pub const SIDE: usize = 8;

const PIXELS: usize = SIDE * SIDE;
const HELD_OUT_EVERY: usize = 5;

pub struct Image {
    /// Row by row.
    pub pixels: [u32; PIXELS],
    pub digit: usize,
}

/// The images to train on, and every fifth one to evaluate on.
pub fn split() -> Result<(Vec<Image>, Vec<Image>)> {
    let (mut train, mut eval) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(include_str!("digits.csv").lines()) {
        let image = parse(line).with_context(|| format!("digits.csv:{number}: not an image"))?;
        match number % HELD_OUT_EVERY {
            0 => eval.push(image),
            _ => train.push(image),
        }
    }
    Ok((train, eval))
}

fn parse(line: &str) -> Option<Image> {
    let (pixels, digit) = line.rsplit_once(',')?;
    let pixels: Option<Vec<u32>> = pixels.split(',').map(|ink| ink.parse().ok()).collect();
    Some(Image {
        pixels: pixels?.try_into().ok()?,
        digit: digit.parse().ok()?,
    })
}
