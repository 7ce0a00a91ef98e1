//! Shows a training run on stderr: a line for each epoch, and a bar if it is a terminal.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use kgdial::walker::Progress;
use serde_json::{Value, json};

use crate::cli::output;

pub struct Reporter {
    bar: ProgressBar,
    started: Instant,
    /// Whether to print lines too, not just the bar.
    notes: bool,
    /// What `--json` reports.
    pub summary: Value,
}

impl Reporter {
    pub fn new(notes: bool) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}% {msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("a valid template"));
        Self { bar, started: Instant::now(), notes, summary: json!({"epochs": []}) }
    }

    pub fn show(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Read { part, examples, skipped } => {
                self.summary[part] = json!({"turns": examples, "skipped": skipped});
                let skipped = if skipped.0.is_empty() {
                    String::new()
                } else {
                    format!("; skipped paths: {skipped}")
                };
                self.note(format!("{part}: {examples} turns{skipped}"));
            }
            Progress::WordVectors { path, report } => {
                self.note(format!("{}: {}", path.display(), report.summarize()));
            }
            Progress::Resumed(epochs) => self.note(format!("resuming after epoch {epochs}")),
            Progress::Embedding { epoch, epochs } => {
                self.advance("TransE".to_owned(), epoch, epochs, String::new());
                if epoch == epochs {
                    self.note(format!("TransE: {epochs} epochs"));
                }
            }
            Progress::Step { epoch, epochs, done, total, loss } => {
                self.advance(
                    format!("epoch {epoch}/{epochs}"),
                    done,
                    total,
                    format!("loss {loss:7.3}"),
                );
            }
            Progress::Epoch { epoch, epochs, loss, recall, best } => {
                if let Some(list) = self.summary["epochs"].as_array_mut() {
                    list.push(json!({"epoch": epoch, "loss": loss, "target_recall": recall.map(|it| &it.target_recall)}));
                }
                if best {
                    self.summary["best_epoch"] = json!(epoch);
                }
                let recall = recall.map_or_else(String::new, |recall| {
                    let at = |k| recall.target_recall[&k];
                    let best = if best { ", best so far" } else { "" };
                    format!(
                        ", validation recall@1 {:.3} @10 {:.3} @25 {:.3}{best}",
                        at(1),
                        at(10),
                        at(25)
                    )
                });
                self.note(format!("epoch {epoch}/{epochs}: loss {loss:.3}{recall}"));
            }
            _ => {}
        }
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    fn advance(&self, stage: String, done: usize, total: usize, message: String) {
        self.bar.set_length(total as u64);
        self.bar.set_prefix(stage);
        self.bar.set_message(message);
        self.bar.set_position(done as u64);
    }

    fn note(&self, line: String) {
        if self.notes {
            self.bar.suspend(|| output::note(format_args!("[{:5.1} s] {line}", self.seconds())));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
