//! Progress for logs and pipes, where burn-train would print a line for every batch.

use std::collections::HashMap;
use std::mem;
use std::time::Instant;

use burn::train::logger::{EvaluationProgressLogger, TrainingProgressLogger};
use burn::train::metric::{MetricDefinition, MetricId, NumericEntry};
use burn::train::renderer::{
    EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation,
    MetricsRendererTraining,
};

/// Writes one line an epoch to standard error.
pub struct EpochLines {
    metric_names: HashMap<MetricId, String>,
    epochs: usize,
    figures: Vec<String>,
    started: Instant,
}

impl EpochLines {
    pub fn new() -> Self {
        Self {
            metric_names: HashMap::new(),
            epochs: 0,
            figures: Vec::new(),
            started: Instant::now(),
        }
    }

    fn keep_if_final(&mut self, split: &str, state: MetricState) {
        if let MetricState::Numeric(entry, Some(NumericEntry::Final(value))) = state {
            let name = &self.metric_names[&entry.metric_id];
            self.figures.push(format!("{split} {name} {value:.2}"));
        }
    }
}

impl MetricsRenderer for EpochLines {
    fn register_metric(&mut self, metric: MetricDefinition) {
        let name = metric.name.to_lowercase();
        self.metric_names.insert(metric.metric_id, name);
    }

    fn manual_close(&mut self) {}
}

impl MetricsRendererTraining for EpochLines {
    fn update_train(&mut self, state: MetricState) {
        self.keep_if_final("train", state);
    }

    fn update_valid(&mut self, state: MetricState) {
        self.keep_if_final("eval", state);
    }
}

impl TrainingProgressLogger for EpochLines {
    fn start(&mut self, epochs: usize, _first: usize, _items: Option<usize>, _label: Option<&str>) {
        self.epochs = epochs;
    }

    fn update_epoch(&mut self, epoch: usize) {
        let figures = mem::take(&mut self.figures).join(", ");
        let seconds = self.started.elapsed().as_secs_f64();
        eprintln!("epoch {epoch}/{} at {seconds:.1} s: {figures}", self.epochs);
    }

    fn start_split(&mut self, _split: &str, _items: usize) {}
    fn update_split(&mut self, _items_done: usize) {}
    fn end_split(&mut self) {}
    fn end(&mut self) {}
    fn log_event_training(&mut self, _event: String) {}
}

// A renderer must also take the events of burn-train's `Evaluator`, which training never sends.
impl MetricsRendererEvaluation for EpochLines {
    fn update_test(&mut self, _name: EvaluationName, _state: MetricState) {}
}

impl EvaluationProgressLogger for EpochLines {
    fn start_global_progress(&mut self, _tests: usize) {}
    fn start_test(&mut self, _name: &str, _items: usize) {}
    fn update_test_progress(&mut self, _items_done: usize) {}
    fn end_test(&mut self) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _event: String) {}
}
