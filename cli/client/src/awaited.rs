//! What the command is waiting for from one target, so that no wait is without end.
//!
//! A target gives up on its own stuck backends, and says so. This is for one that has itself stopped, or whose host
//! cannot answer.

use std::time::Duration;
use tracetap_core::control::Command;
use tracetap_core::control::Report;

/// Far longer than any wait within a target.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Its times run only while the command is listening, and not while it is suspended or waits for its own reader.
#[derive(Default)]
pub struct ReplyTimer {
    /// What has been asked, and how much longer the answer may take.
    answer: Option<(&'static str, Duration)>,
    /// How much longer the next results may take, once the tracers are known to be ending.
    results: Option<Duration>,
    /// When the last of the tracers that were asked for will stop by itself.
    duration: Option<Duration>,
    /// How many have yet to send their last results.
    running: usize,
}

impl ReplyTimer {
    pub fn note_command(&mut self, command: &Command) {
        let what = match command {
            Command::Attach(requests) => {
                let ours = || requests.iter().filter(|request| !request.options.background);
                let durations: Option<Vec<_>> = ours().map(|request| request.options.duration).collect();
                (self.duration, self.running) = (durations.into_iter().flatten().max(), ours().count());
                "attach the tracers"
            }
            Command::List(_) => "list its probes",
            Command::Ask(_) => "answer a question",
            Command::Status => "list its tracers",
            Command::Collect(_) => "stop a tracer",
            Command::Proceed => {
                return self.results = self.duration.map(|time| time.saturating_add(TIMEOUT));
            }
            Command::Stop(_) => return self.results = Some(TIMEOUT),
            _ => return,
        };
        self.answer = Some((what, TIMEOUT));
    }

    pub fn awaits_answer(&self) -> bool {
        self.answer.is_some()
    }

    pub fn note_report(&mut self, report: &Report) {
        match report {
            Report::Hello { .. } | Report::Pong { .. } | Report::Exiting => {}
            Report::Batch { batch, .. } => {
                self.running = self.running.saturating_sub(batch.is_last().into());
                self.results = self.results.map(|left| left.max(TIMEOUT));
            }
            Report::Refused { .. } => (self.answer, self.running) = (None, 0),
            _ => self.answer = None,
        }
    }

    /// Some time has passed. Returns what the target has failed to do, if it is to be given up on.
    pub fn note_silence(&mut self, time: Duration) -> Option<&'static str> {
        let is_overdue = |left: &mut Duration| {
            *left = left.saturating_sub(time);
            left.is_zero()
        };
        match (&mut self.answer, &mut self.results) {
            (Some((what, left)), _) => is_overdue(left).then_some(what),
            (None, Some(left)) if self.running > 0 => is_overdue(left).then_some("send its last results"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracetap_core::Options;
    use tracetap_core::control::Request;

    fn attach(duration: Option<Duration>) -> ReplyTimer {
        let (mut awaited, mut options) = (ReplyTimer::default(), Options::default());
        options.duration = duration;
        awaited.note_command(&Command::Attach(vec![Request { pipeline: String::new(), options }]));
        awaited
    }

    #[test]
    fn pongs_do_not_stand_for_an_answer() {
        let mut awaited = attach(None);
        assert_eq!(awaited.note_silence(TIMEOUT / 2), None);
        awaited.note_report(&Report::Pong { wall_time: 0 });
        assert_eq!(awaited.note_silence(TIMEOUT / 2), Some("attach the tracers"));
    }

    #[test]
    fn results_are_overdue_only_after_the_tracers_should_have_stopped() {
        let hour = Duration::from_secs(3600);
        for (duration, overdue) in [(None, None), (Some(hour), Some("send its last results"))] {
            let mut awaited = attach(duration);
            awaited.note_report(&Report::Attached(Vec::new()));
            awaited.note_command(&Command::Proceed);
            assert_eq!((awaited.note_silence(hour), awaited.note_silence(TIMEOUT)), (None, overdue));
        }
    }
}
