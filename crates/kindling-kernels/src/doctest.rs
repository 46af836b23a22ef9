//! The set-up that the examples in these docs share. The crate's front page explains it.

use std::error::Error;

use cubecl::Device;
use cubecl::device::WgpuDeviceKind;
use cubecl::prelude::*;

use crate::ragged::{DeviceSegments, SegmentTable};
use crate::{Launcher, TensorHandle};

/// Runs `example` on the device that `BURN_DEVICE` names, or else on the best one present.
///
/// With no CubeCL device the example is only compiled. Rustdoc hides the note that says so, but
/// `burn-kindling`'s op tests choose their device by the same rule, and print a note that is seen.
pub fn run(example: impl FnOnce(&Launcher, &ExampleDevice) -> Result<(), Box<dyn Error>>) {
    let Some(device) = chosen_device() else {
        eprintln!("note: there is no CubeCL device, so this example is compiled but not run");
        return;
    };
    let device = ExampleDevice {
        client: device.client(),
    };
    let outcome = example(&Launcher::new(&device.client), &device);
    // A driver can crash if the process exits while it still has work queued.
    cubecl::future::block_on(device.client.sync()).expect("the device failed");
    outcome.expect("the example failed");
}

fn chosen_device() -> Option<Device> {
    let cuda = || Device::cuda(0);
    let wgpu = || Device::wgpu(WgpuDeviceKind::DefaultDevice);
    let named = match std::env::var("BURN_DEVICE").as_deref() {
        Ok("cuda") => cuda(),
        Ok("wgpu") => wgpu(),
        Ok("cpu") => Device::cpu(),
        Ok("flex") => return None,
        Ok("" | "auto") | Err(_) => return cuda().or_else(|_| wgpu()).ok(),
        Ok(other) => panic!("BURN_DEVICE is {other:?}; use cuda, wgpu, cpu or flex"),
    };
    Some(named.expect("BURN_DEVICE names a device that is not available"))
}

/// Moves an example's numbers to a device and back.
pub struct ExampleDevice {
    pub client: Client,
}

impl ExampleDevice {
    /// An f32 tensor of `shape`, from `values` in row-major order.
    pub fn floats(&self, shape: &[usize], values: &[f32]) -> TensorHandle {
        self.upload(shape, values, f32::elem_type_native())
    }

    /// An i32 tensor of `shape`, from `values` in row-major order.
    pub fn ints(&self, shape: &[usize], values: &[i32]) -> TensorHandle {
        self.upload(shape, values, i32::elem_type_native())
    }

    /// Segments with these numbers of rows.
    pub fn segments(&self, lengths: &[usize]) -> DeviceSegments {
        let table = SegmentTable::new(lengths).expect("the segments are too long");
        table.upload(&self.client)
    }

    /// The elements of an f32 tensor in row-major order, rounded to three decimal places.
    pub fn read(&self, tensor: &TensorHandle) -> Vec<f32> {
        let values = self.download::<f32>(tensor, f32::elem_type_native());
        values.iter().map(|x| (x * 1e3).round() / 1e3).collect()
    }

    /// The elements of an i32 tensor in row-major order.
    pub fn read_ints(&self, tensor: &TensorHandle) -> Vec<i32> {
        self.download(tensor, i32::elem_type_native())
    }

    fn upload<E: CubeElement>(
        &self,
        shape: &[usize],
        values: &[E],
        dtype: ElemType,
    ) -> TensorHandle {
        assert_eq!(
            values.len(),
            shape.iter().product::<usize>(),
            "the values must fill {shape:?}"
        );
        let buffer = self.client.create_from_slice(E::as_bytes(values));
        TensorHandle::new_contiguous(shape.to_vec(), buffer, dtype)
    }

    fn download<E: CubeElement>(&self, tensor: &TensorHandle, dtype: ElemType) -> Vec<E> {
        assert_eq!(tensor.dtype, dtype, "the tensor has another type");
        let bytes = self
            .client
            .read_one(tensor.handle.clone())
            .expect("the device failed");
        let mut offsets = vec![0];
        for (&size, &stride) in tensor.shape().iter().zip(tensor.strides().iter()) {
            let along_dim = |start: usize| (0..size).map(move |index| start + index * stride);
            offsets = offsets.into_iter().flat_map(along_dim).collect();
        }
        let stored = E::from_bytes(&bytes);
        offsets.into_iter().map(|offset| stored[offset]).collect()
    }
}
