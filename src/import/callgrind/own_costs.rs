//! Adds up the costs that arose at each location. A location may come up many times, and adding to these is several
//! times quicker than adding to the profile.

use std::ops::Range;

use crate::model::LocationIndex;

#[derive(Default)]
pub struct OwnCosts {
    /// By location, the position of its latest row.
    latest_rows: Vec<Option<u32>>,
    /// Where each row's costs are in `costs`. A line may leave out its last costs, so rows differ in length.
    rows: Vec<(LocationIndex, Range<usize>)>,
    costs: Vec<i64>,
}

impl OwnCosts {
    /// The sums of a location, for at least the first `columns` events.
    pub fn of(&mut self, location: LocationIndex, columns: usize) -> &mut [i64] {
        self.latest_rows.resize(self.latest_rows.len().max(location.index() + 1), None);
        let latest = &mut self.latest_rows[location.index()];
        let row = latest.filter(|&row| self.rows[row as usize].1.len() >= columns).unwrap_or_else(|| {
            self.rows.push((location, self.costs.len()..self.costs.len() + columns));
            self.costs.resize(self.costs.len() + columns, 0);
            *latest.insert(self.rows.len() as u32 - 1)
        });
        &mut self.costs[self.rows[row as usize].1.clone()]
    }

    /// A location may have several rows.
    pub fn rows(&self) -> impl Iterator<Item = (LocationIndex, &[i64])> {
        self.rows.iter().map(|(location, costs)| (*location, &self.costs[costs.clone()]))
    }

    pub fn clear(&mut self) {
        self.rows.drain(..).for_each(|(location, _)| self.latest_rows[location.index()] = None);
        self.costs.clear();
    }
}
