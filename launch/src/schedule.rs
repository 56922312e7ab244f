//! Recording windows that come and go by the clock.

/// A wait and then a recording window, some number of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// The wait.
    pub delay_ns: u64,
    /// The recording window.
    pub duration_ns: u64,
    /// 0 for no end.
    pub repeats: u64,
}

/// Periods, each of which begins when the one before it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule(pub Vec<Period>);

impl Schedule {
    /// The value of [`variable::SCHEDULE`](crate::variable::SCHEDULE).
    pub fn encode(&self) -> String {
        let encode = |it: &Period| format!("{}:{}:{}", it.delay_ns, it.duration_ns, it.repeats);
        self.0.iter().map(encode).collect::<Vec<_>>().join(",")
    }

    /// The reverse of [`Schedule::encode`].
    pub fn decode(text: &str) -> Option<Self> {
        let decode = |period: &str| {
            let numbers: Option<Vec<u64>> = period.split(':').map(|it| it.parse().ok()).collect();
            let [delay_ns, duration_ns, repeats] = numbers?.try_into().ok()?;
            Some(Period { delay_ns, duration_ns, repeats })
        };
        text.split(',').map(decode).collect::<Option<_>>().map(Self)
    }

    /// The start and end of the first recording window that is not over at `now_ns`. All three
    /// count from the schedule's beginning.
    pub fn next_window(&self, now_ns: u64) -> Option<(u64, u64)> {
        let mut begin_ns = 0u64;
        for period in &self.0 {
            let cycle_ns = period.delay_ns.saturating_add(period.duration_ns).max(1);
            let over = (now_ns - begin_ns) / cycle_ns;
            if period.repeats == 0 || over < period.repeats {
                let start_ns = (begin_ns + over * cycle_ns).saturating_add(period.delay_ns);
                return Some((start_ns, start_ns.saturating_add(period.duration_ns)));
            }
            begin_ns += period.repeats * cycle_ns;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_repeat_and_follow_one_another() {
        let schedule = Schedule::decode("10:5:2,1:2:1").unwrap();
        let windows = [0, 14, 15, 30, 33].map(|now| schedule.next_window(now));
        assert_eq!(windows, [Some((10, 15)), Some((10, 15)), Some((25, 30)), Some((31, 33)), None]);
        assert_eq!(schedule.encode(), "10:5:2,1:2:1");
        assert_eq!(Schedule::decode("1:1:0").unwrap().next_window(1000), Some((1001, 1002)));
    }
}
