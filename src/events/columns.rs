//! Finding the user, post, time and kind of event among a file's columns.

use std::str::FromStr;

use super::cells::{Cell, RawCells};
use super::log_file::Partition;
use super::messages::quoted;
use super::paths;

/// A column as a flag names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Name(String),
    /// From 0.
    Index(usize),
}

impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<usize>() {
            Ok(0) => Err("columns are numbered from 1".to_owned()),
            Ok(number) => Ok(Self::Index(number - 1)),
            Err(_) => Ok(Self::Name(text.trim().to_owned())),
        }
    }
}

pub struct Role {
    what: &'static str,
    /// Without case, spaces or punctuation.
    usual_names: &'static str,
}

pub const USER: Role = Role {
    what: "user",
    usual_names: "user userid uid username person personid memberid accountid customerid visitorid viewerid \
                  readerid profileid",
};

const GUEST: Role = Role { what: "guest", usual_names: "" };

pub const POST: Role = Role {
    what: "post",
    usual_names: "post postid item itemid movie movieid contentid articleid videoid productid storyid tweetid \
                  trackid newsid docid documentid bookid",
};

pub const TIME: Role = Role {
    what: "time",
    usual_names: "time timestamp ts date datetime seenat seentime eventtime eventtimestamp eventdate createdat \
                  occurredat viewedat readat shownat clickedat watchedat impressiontime timestampms timems tsms \
                  unixtime epoch",
};

/// The two halves of a time that is in two columns.
pub const DATE: Role = Role { what: "time", usual_names: "date eventdate" };
pub const TIME_OF_DAY: Role =
    Role { what: "time-of-day", usual_names: "time eventtime timeofday clock clocktime" };

pub const EVENT: Role = Role {
    what: "event",
    usual_names: "namespace event eventtype eventname action actiontype interactiontype behaviortype",
};

/// What some tools put after a colon in a header.
const TYPES: [&str; 9] =
    ["token", "token_seq", "float", "float_seq", "double", "int", "integer", "long", "string"];

pub fn simplified(name: &str) -> String {
    let name = name
        .rsplit_once(':')
        .filter(|(_, kind)| TYPES.contains(&&*kind.to_lowercase()))
        .map_or(name, |(name, _)| name);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// From 0, with a path into the JSON that its cells hold.
    Column(usize, String),
    /// The value that the file's folder gives, under this name.
    Partition(String, Cell<'static>),
}

impl Place {
    pub fn index(&self) -> Option<usize> {
        if let Self::Column(index, _) = self { Some(*index) } else { None }
    }

    fn cell<'a>(&self, column: &mut impl FnMut(usize) -> Cell<'a>) -> Cell<'a> {
        match self {
            Self::Column(index, path) => paths::at_path(column(*index), path, 0),
            Self::Partition(_, cell) => cell.clone(),
        }
    }
}

impl Role {
    pub fn is_usually(&self, name: &str) -> bool {
        let name = simplified(name);
        self.usual_names.split(' ').any(|usual| usual == name)
    }

    /// The file's own columns come before those of its folders.
    fn find(
        &self,
        chosen: Option<&Column>,
        names: &[String],
        partition: &Partition,
    ) -> Result<Place, String> {
        let (found, path, sought) = self.matches(chosen, names);
        let what = self.what;
        match found[..] {
            [index] => Ok(Place::Column(index, path.to_owned())),
            [] => {
                let folders: Vec<_> = partition.iter().map(|(name, _)| name.clone()).collect();
                match (self.matches(chosen, &folders).0.last(), chosen) {
                    (Some(&index), None | Some(Column::Name(_))) => {
                        let (name, value) = &partition[index];
                        Ok(Place::Partition(name.clone(), value.as_deref().map_or(Cell::Null, Cell::literal)))
                    }
                    _ => Err(format!(
                        "no column {sought}: choose one with --{what}-column{}",
                        self.hint(names)
                    )),
                }
            }
            _ => {
                let names: Vec<_> = found.iter().map(|&index| format!("{:?}", names[index])).collect();
                Err(format!(
                    "more than one column {sought} ({}): choose one with --{what}-column",
                    names.join(", ")
                ))
            }
        }
    }

    /// Names a nested field that looks right. It is not taken unasked, since it may be of something else.
    fn hint(&self, names: &[String]) -> String {
        let ends_well = |name: &&String| name.rsplit_once('.').is_some_and(|(_, end)| self.is_usually(end));
        names.iter().find(ends_well).map_or(String::new(), |name| format!(", perhaps {}", quoted(name)))
    }

    /// The columns that fit, the path into them, and what was sought, in words.
    fn matches<'a>(&self, chosen: Option<&'a Column>, names: &[String]) -> (Vec<usize>, &'a str, String) {
        // The first of `tests` that any name passes decides.
        let matching = |tests: &[&dyn Fn(&str) -> bool]| {
            let mut passing =
                tests.iter().map(|fits| (0..names.len()).filter(|&i| fits(&names[i])).collect::<Vec<_>>());
            passing.find(|found| !found.is_empty()).unwrap_or_default()
        };
        let (what, mut path) = (self.what, "");
        let (found, sought) = match chosen {
            Some(&Column::Index(index)) => {
                (Vec::from_iter((index < names.len()).then_some(index)), format!("is number {}", index + 1))
            }
            Some(Column::Name(wanted)) => {
                let mut found =
                    matching(&[&|name| name == wanted, &|name| simplified(name) == simplified(wanted)]);
                for (at, _) in wanted.rmatch_indices('.') {
                    if found.is_empty() {
                        (found, path) = (matching(&[&|name| *name == wanted[..at]]), &wanted[at + 1..]);
                    }
                }
                (found, format!("is called {wanted:?}"))
            }
            None => {
                let is_plural = |name: &str| {
                    ["s", "list"]
                        .iter()
                        .any(|end| simplified(name).strip_suffix(end).is_some_and(|one| self.is_usually(one)))
                };
                let is_own = |name: &str| self.is_usually(name) && !name.contains('.');
                (
                    matching(&[&is_own, &|name| self.is_usually(name), &is_plural]),
                    format!("looks like the {what}"),
                )
            }
        };
        (found, path, sought)
    }
}

/// Whether events need a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Times {
    Needed,
    /// And the command has `--seen-now` to offer.
    NeededOrSeenNow,
    Ignored,
}

/// What the flags say about the columns.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub user: Option<&'a Column>,
    pub guest: Option<&'a Column>,
    pub post: Option<&'a Column>,
    pub time: Option<&'a Column>,
    pub time_of_day: Option<&'a Column>,
    pub event: Option<&'a Column>,
    pub times: Times,
    pub partition: &'a Partition,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Places {
    pub user: Place,
    guest: Option<Place>,
    pub post: Place,
    pub time: Option<Place>,
    pub time_of_day: Option<Place>,
    event: Option<Place>,
}

impl Places {
    fn all(&self) -> [Option<&Place>; 6] {
        [
            Some(&self.user),
            Some(&self.post),
            self.time.as_ref(),
            self.event.as_ref(),
            self.guest.as_ref(),
            self.time_of_day.as_ref(),
        ]
    }

    /// One can come twice.
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        self.all().into_iter().flatten().filter_map(Place::index)
    }

    /// Asks `column` for each of [`Self::indexes`] in turn.
    pub fn cells<'a>(&self, mut column: impl FnMut(usize) -> Cell<'a>) -> RawCells<'a> {
        self.all().map(|place| Some(place?.cell(&mut column)))
    }
}

impl Wanted<'_> {
    pub fn chosen(&self) -> impl Iterator<Item = &Column> {
        [self.user, self.guest, self.post, self.time, self.time_of_day, self.event].into_iter().flatten()
    }

    pub fn is_in_partition(&self, name: &str) -> bool {
        self.partition.iter().any(|(known, _)| simplified(known) == simplified(name))
    }

    /// Whether the flags and the folders do without a header.
    pub fn is_by_number(&self) -> bool {
        let needs_none = |role: &Role, column: Option<&Column>| {
            matches!(column, Some(Column::Index(_))) || role.find(column, &[], self.partition).is_ok()
        };
        needs_none(&USER, self.user)
            && needs_none(&POST, self.post)
            && (self.times == Times::Ignored || needs_none(&TIME, self.time))
    }

    /// The time's column, and that of the time of day if the first has only dates.
    fn find_time(&self, names: &[String]) -> Result<(Place, Option<Place>), String> {
        let find = |role: &Role, column| role.find(column, names, self.partition);
        let count = |role: &Role| names.iter().filter(|name| role.is_usually(name)).count();
        let has_other_time = names
            .iter()
            .any(|name| TIME.is_usually(name) && !DATE.is_usually(name) && !TIME_OF_DAY.is_usually(name));
        let looks_split = count(&DATE) == 1 && count(&TIME_OF_DAY) == 1 && !has_other_time;
        if self.time_of_day.is_some() || self.time.is_none() && looks_split {
            return Ok((find(&DATE, self.time)?, Some(find(&TIME_OF_DAY, self.time_of_day)?)));
        }
        Ok((find(&TIME, self.time)?, None))
    }

    /// The error lists the columns, and the flags to use.
    pub fn find(&self, names: &[String]) -> Result<Places, String> {
        let find = |role: &Role, column| role.find(column, names, self.partition);
        let time = (self.times != Times::Ignored).then(|| self.find_time(names)).transpose();
        let time = time.map_err(|problem| match self.times {
            Times::NeededOrSeenNow => problem + ", or give --seen-now to count every row as seen now",
            _ => problem,
        });
        let guest = self.guest.map(|column| find(&GUEST, Some(column))).transpose();
        let event = self.event.map(|column| find(&EVENT, Some(column))).transpose();
        let problems = match (find(&USER, self.user), guest, find(&POST, self.post), time, event) {
            (Ok(user), Ok(guest), Ok(post), Ok(time), Ok(event)) => {
                let (time, time_of_day) = time.map_or((None, None), |(time, clock)| (Some(time), clock));
                if user != post && time.as_ref().is_none_or(|time| ![&user, &post].contains(&time)) {
                    return Ok(Places { user, guest, post, time, time_of_day, event });
                }
                vec!["the user, the post and the time need a column each".to_owned()]
            }
            (user, guest, post, time, event) => {
                [user.err(), guest.err(), post.err(), time.err(), event.err()].into_iter().flatten().collect()
            }
        };
        let own = names.iter().zip(1..).take(50).map(|(name, n)| format!("{n} {}", quoted(name)));
        let folders = self.partition.iter().map(|(name, _)| format!("{} from its folder", quoted(name)));
        Err(format!(
            "its columns are {}\n  {}",
            Vec::from_iter(own.chain(folders)).join(", "),
            problems.join("\n  ")
        ))
    }
}
