//! Whose request is next, and whose must go when there is no room. It never waits or locks.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use yescrypt_core::requests::throttle::Debt;

/// What a turn costs at least.
const TURN: Duration = Duration::from_millis(1);

/// Whose line a request waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    /// Logins that root itself asks for, as in `login` and `sshd`.
    Root,
    User(u32),
    /// A uid, and a digest of its groups that have keys, since applications may share a uid.
    Application(u32, u64),
}

/// One party's requests.
struct Line<T> {
    ready: VecDeque<T>,
    /// Guesses that must wait for the debt to run down. They hold no worker.
    parked: VecDeque<T>,
    debt: Option<Debt>,
    /// The time that the party has had. The party with the least is served next.
    used: Duration,
    /// How many workers are serving it, where that is counted.
    occupied: usize,
}

impl<T> Line<T> {
    fn new() -> Self {
        Self {
            ready: VecDeque::new(),
            parked: VecDeque::new(),
            debt: None,
            used: Duration::ZERO,
            occupied: 0,
        }
    }

    fn len(&self) -> usize {
        self.ready.len() + self.parked.len()
    }

    fn wait(&self, now: SystemTime) -> Duration {
        self.debt.map_or(Duration::ZERO, |debt| debt.wait(now))
    }

    fn has_due_guess(&self, now: SystemTime) -> bool {
        !self.parked.is_empty() && self.wait(now).is_zero()
    }

    fn has_work(&self, now: SystemTime) -> bool {
        !self.ready.is_empty() || self.has_due_guess(now)
    }
}

/// A request that there is no room for.
#[derive(Debug, PartialEq)]
pub enum Dropped<T> {
    Overload(T),
    /// Its line is full of guesses, which may be somebody else's at that user's password.
    AmongGuesses(T),
}

/// A line for each party.
pub struct Lines<T> {
    lines: BTreeMap<Party, Line<T>>,
    turn: u64,
    /// The `used` of the party that was served last. Nobody saves up time by staying away.
    clock: Duration,
    /// Root may queue this many requests, and so may all other users together.
    room: usize,
    /// How many workers one party may occupy. With a limit, each `take` needs its `finish`.
    pub share: Option<usize>,
}

impl<T> Lines<T> {
    pub fn new(room: usize) -> Self {
        Self { lines: BTreeMap::new(), turn: 0, clock: Duration::ZERO, room, share: None }
    }

    fn line(&mut self, party: Party) -> &mut Line<T> {
        self.lines.entry(party).or_insert_with(Line::new)
    }

    fn ordinary(&self) -> impl Iterator<Item = (Party, &Line<T>)> {
        self.lines
            .iter()
            .map(|(party, line)| (*party, line))
            .filter(|(party, _)| *party != Party::Root)
    }

    /// Adds a request. If there is no room, the longest line loses its newest.
    pub fn admit(&mut self, party: Party, request: T) -> Option<Dropped<T>> {
        let clock = self.clock;
        let line = self.line(party);
        if line.len() == 0 {
            line.used = line.used.max(clock + TURN);
        }
        line.ready.push_back(request);

        let is_root = party == Party::Root;
        let sharing = self.lines.iter().filter(|(other, _)| is_root == (**other == Party::Root));
        if sharing.clone().map(|(_, line)| line.len()).sum::<usize>() <= self.room {
            return None;
        }
        let longest = *sharing.max_by_key(|(_, line)| line.len())?.0;
        let line = self.line(longest);
        let among_guesses = line.parked.len() > line.ready.len();
        let newest = line.ready.pop_back().or_else(|| line.parked.pop_back())?;
        Some(if among_guesses { Dropped::AmongGuesses(newest) } else { Dropped::Overload(newest) })
    }

    /// Root has every other turn, so that many uids together cannot starve it.
    fn next_party(&self, now: SystemTime) -> Option<Party> {
        let root_waits = self.lines.get(&Party::Root).is_some_and(|line| line.has_work(now));
        if root_waits && self.turn.is_multiple_of(2) {
            return Some(Party::Root);
        }
        let waiting = self
            .ordinary()
            .filter(|(party, line)| line.has_work(now) && !self.has_its_share(*party));
        if let Some((party, _)) = waiting.min_by_key(|(_, line)| line.used) {
            return Some(party);
        }
        root_waits.then_some(Party::Root)
    }

    /// The request whose turn it is.
    pub fn take(&mut self, now: SystemTime) -> Option<T> {
        self.turn += 1;
        let party = self.next_party(now)?;
        if party != Party::Root {
            let used = self.line(party).used;
            self.clock = self.clock.max(used);
        }
        self.spend(party, TURN);
        let counted = usize::from(self.share.is_some());
        let line = self.line(party);
        line.occupied += counted;
        if line.has_due_guess(now) { line.parked.pop_front() } else { line.ready.pop_front() }
    }

    pub fn has_its_share(&self, party: Party) -> bool {
        self.share.zip(self.lines.get(&party)).is_some_and(|(share, line)| line.occupied >= share)
    }

    /// Notes that a worker is done with a party, after this much time.
    pub fn finish(&mut self, party: Party, time: Duration) {
        self.spend(party, time);
        let line = self.line(party);
        line.occupied = line.occupied.saturating_sub(1);
    }

    /// The party's next request, out of turn, if `suits` accepts it.
    pub fn take_from(&mut self, party: Party, suits: impl FnOnce(&T) -> bool) -> Option<T> {
        let ready = &mut self.lines.get_mut(&party)?.ready;
        if suits(ready.front()?) { ready.pop_front() } else { None }
    }

    /// Counts a worker's time against a party, whose next turn comes that much later.
    fn spend(&mut self, party: Party, time: Duration) {
        let clock = self.clock;
        let line = self.line(party);
        line.used = line.used.max(clock) + time;
    }

    /// Charges for a guess, unless it is too soon for one.
    pub fn charge(&mut self, uid: u32, now: SystemTime) -> bool {
        let line = self.line(Party::User(uid));
        if !line.wait(now).is_zero() {
            return false;
        }
        line.debt = Some(line.debt.unwrap_or(Debt::NONE).charged(now));
        true
    }

    /// Keeps a guess that came too soon, in the order that `arrival` gives.
    pub fn park<Order: Ord>(&mut self, uid: u32, guess: T, arrival: impl Fn(&T) -> Order) {
        let parked = &mut self.line(Party::User(uid)).parked;
        parked.insert(parked.partition_point(|other| arrival(other) <= arrival(&guess)), guess);
    }

    /// Takes back the charge for what was no wrong guess.
    pub fn refund(&mut self, uid: u32) {
        let line = self.line(Party::User(uid));
        line.debt = line.debt.map(Debt::refunded);
    }

    /// How long it is until a parked guess comes due.
    pub fn next_due(&self, now: SystemTime) -> Option<Duration> {
        let parked = self.ordinary().filter(|(_, line)| !line.parked.is_empty());
        parked.map(|(_, line)| line.wait(now)).min()
    }

    /// Drops the requests that `stays` refuses, and forgets uids with no request and no debt.
    pub fn retain(&mut self, now: SystemTime, stays: impl Fn(&T) -> bool) {
        for line in self.lines.values_mut() {
            line.ready.retain(&stays);
            line.parked.retain(&stays);
            line.debt = line.debt.and_then(|debt| debt.at(now));
        }
        self.lines.retain(|_, line| line.len() + line.occupied > 0 || line.debt.is_some());
    }

    pub fn waiting(&self) -> usize {
        self.lines.values().map(Line::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use yescrypt_core::requests::throttle::PACE;

    fn queued(room: usize, uids: &[u32]) -> Lines<u32> {
        let mut lines = Lines::new(room);
        for &uid in uids {
            let party = if uid == 0 { Party::Root } else { Party::User(uid) };
            assert_eq!(lines.admit(party, uid), None);
        }
        lines
    }

    fn served(mut lines: Lines<u32>) -> Vec<u32> {
        std::iter::from_fn(|| lines.take(SystemTime::now())).collect()
    }

    #[test]
    fn users_take_turns_however_much_each_asks() {
        assert_eq!(served(queued(9, &[1, 1, 1, 1, 2, 3, 3])), [1, 2, 3, 1, 3, 1, 1]);
    }

    #[test]
    fn root_has_every_other_turn() {
        assert_eq!(served(queued(9, &[1, 2, 3, 0, 0, 0, 0])), [1, 0, 2, 0, 3, 0, 0]);
    }

    #[test]
    fn the_longest_line_pays_for_a_full_queue_and_root_has_its_own_room() {
        let mut lines = queued(3, &[1, 1, 1, 0, 0, 0]);
        assert_eq!(lines.admit(Party::User(2), 2), Some(Dropped::Overload(1)));
        assert_eq!(lines.admit(Party::Root, 0), Some(Dropped::Overload(0)));
        assert_eq!(lines.waiting(), 6);
    }

    #[test]
    fn a_party_whose_requests_take_long_gets_fewer_turns() {
        let mut lines = queued(9, &[1, 1, 2, 2, 2, 2]);
        assert_eq!(lines.take(SystemTime::now()), Some(1));
        lines.spend(Party::User(1), 2 * TURN);
        assert_eq!(served(lines), [2, 2, 2, 1, 2]);
    }

    #[test]
    fn a_party_occupies_no_more_workers_than_its_share() {
        let (mut lines, now) = (queued(9, &[1, 1, 1]), SystemTime::now());
        lines.share = Some(2);
        assert_eq!([(); 3].map(|()| lines.take(now)), [Some(1), Some(1), None]);
        lines.finish(Party::User(1), TURN);
        assert_eq!(served(lines), [1]);
    }

    #[test]
    fn a_newcomer_has_saved_up_no_time() {
        let mut lines = queued(9, &[1, 1, 1]);
        lines.spend(Party::User(1), 1000 * TURN);
        assert_eq!(lines.take(SystemTime::now()), Some(1));
        (0..3).for_each(|_| assert_eq!(lines.admit(Party::User(2), 2), None));
        assert_eq!(served(lines), [1, 2, 1, 2, 2]);
    }

    #[test]
    fn a_parked_guess_delays_nobody_and_comes_due() {
        let (mut lines, now) = (queued(9, &[2]), SystemTime::now());
        assert_eq!((0..9).take_while(|_| lines.charge(1, now)).count(), 5);
        lines.park(1, 1, |_| 0);
        assert_eq!([lines.take(now), lines.take(now)], [Some(2), None]);
        assert_eq!(lines.next_due(now), Some(PACE));
        assert_eq!(lines.take(now + PACE), Some(1));
    }
}
