use kindling_kernels::adamw::{Step, step};

use super::fixture::{Fixture, in_every_variant};
use crate::harness::*;

in_every_variant!(adamw_kernel);

fn adamw_kernel(fixture: &Fixture) {
    for (shape, number) in [([37, 29], 1), ([50, 40], 3)] {
        let numbers = Step {
            rate: 0.125,
            weight_decay: 0.5,
            betas: [0.5, 0.75],
            epsilon: 0.25,
            number,
        };
        let [(parameter, old), (grad, slope), (first, old_first)] =
            [1, 2, 3].map(|seed| fixture.input(&random(&shape, seed)));
        let (second, old_second) = fixture.input(&random(&shape, 4).map(f64::abs));
        let moments = [&first, &second].map(|moment| (number > 1).then_some(moment));

        let moment = |old: &Array, beta: f64, power: i32| {
            let kept = beta * f64::from(number > 1);
            Array::from_fn(&shape, |i| {
                kept * old.data[i] + (1.0 - beta) * slope.data[i].powi(power)
            })
        };
        let (mean, square) = (moment(&old_first, 0.5, 1), moment(&old_second, 0.75, 2));
        let [mean_bias, square_bias] = numbers.betas.map(|beta| 1.0 - beta.powi(number as i32));
        let new = Array::from_fn(&shape, |i| {
            let spread = (square.data[i] / square_bias).sqrt() + numbers.epsilon;
            let change = numbers.weight_decay * old.data[i] + mean.data[i] / mean_bias / spread;
            old.data[i] - numbers.rate * change
        });

        let found = step(&fixture.launcher(), parameter, &grad, moments, &numbers).unwrap();
        fixture.check(&found[0], &new, "parameter");
        fixture.check(&found[1], &mean, "first moment");
        fixture.check(&found[2], &square, "second moment");
    }
}
