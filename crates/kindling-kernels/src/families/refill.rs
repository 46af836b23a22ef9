//! Writing over several small buffers with one upload.
//!
//! Between two kernels, an upload leaves a GPU idle for several microseconds whatever its size. So
//! the new contents go up end to end, and one kernel deals them out.

use cubecl::prelude::*;

use crate::launch::{KernelError, Launcher, TensorHandle, buffer, check};

/// Copies `words` to `targets`, in turn. All are dense vectors of u32, and no two share a buffer.
pub fn deal_out(
    launcher: &Launcher,
    words: &TensorHandle,
    targets: &[TensorHandle],
) -> Result<(), KernelError> {
    let len = |tensor: &TensorHandle| tensor.shape().num_elements();
    check::shape("words", words, &[targets.iter().map(len).sum()])?;
    for tensor in targets.iter().chain([words]) {
        check::dtype("words", tensor, u32::elem_type_native())?;
    }
    let (mut start, units) = (0, launcher.units());
    for targets in targets.chunks(launcher.bindings() - 1) {
        let (mut places, count) = (SequenceArg::new(), targets.iter().map(len).sum::<usize>());
        for target in targets {
            places.push(PlaceLaunch::new(buffer(target), len(target)));
        }
        let grid = launcher.grid(count.div_ceil(units), units, [words])?;
        // SAFETY: a unit copies only a word that some target has, and `words` has them all.
        unsafe {
            copy_words::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                buffer(words),
                places,
                start,
            );
        }
        start += count;
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Place {
    words: Box<[u32]>,
    len: usize,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn copy_words(words: &[u32], places: &mut Sequence<Place>, start: usize) {
    let position = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    // An index before a place's start wraps to one past its end.
    let mut index = position;
    #[unroll]
    for number in 0..places.len() {
        let place = places.index_mut(number);
        if index < place.len {
            place.words[index] = words[start + position];
        }
        index -= place.len;
    }
}
