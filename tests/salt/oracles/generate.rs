//! Random fleets and targets, drawn from few and awkward parts so that they often meet.

use saltscope::engine::protocol::publish::TargetKind;
use serde_json::{Map, Value as Json, json};

use crate::support::fleet::Case;

/// Each list is split at `¦`.
const IDS: &str = "web1¦web10¦web2¦Web3¦db1¦db1.example.com¦a¦b¦a,b¦ab¦abab¦aa11¦a b¦a-b¦a+b¦[a]¦and¦G@a¦1¦é1¦İi¦ſK¦٣x¦a*¦!a¦^a¦a]¦_";
const KEYS: &str = "a¦b¦os¦A¦*¦a:b¦a b¦0¦1¦10¦true¦é¦!!2¦!!-1¦!!true¦!!null¦!!10¦!!1.5¦web1";
const STEPS: &str = "*¦0¦1¦-1¦-2¦+1¦01¦1_0¦0xa¦10.0¦1.5¦yes¦On¦~¦None¦'a'¦ a¦¦a*¦2¦1.0";
const TEXTS: &str = "¦a¦b¦ab¦A¦web1¦web10¦a:b¦b:a¦a b¦a\n¦a\nb¦*¦[a]¦it's¦\"'¦a\\b¦É¦ΑΣ¦İ¦ß¦ſ¦٣¦\u{1c}¦\u{a0}¦e\u{301}¦10¦True¦a,b¦a|b";
const SCALARS: &str = "null¦true¦false¦0¦1¦10¦-1¦1.0¦1.5¦1e16¦1e-5¦[]¦{}";
const ADDRESSES: &str = "192.0.2.1¦192.0.2.17¦192.0.2.130¦198.51.100.1¦2001:db8::1¦2001:db8:0:1::a¦::1¦fe80::1%eth0¦::ffff:c000:201";
const NETWORKS: &str = "192.0.2.0/24¦192.0.2.128/25¦192.0.2.1/24¦192.0.2.0/255.255.255.240¦192.0.2.0/0.0.0.255¦0.0.0.0/0¦0.0.0.0/0.0.0.0¦192.0.2.1/255.255.255.255¦192.0.2.0/024¦192.0.2.0/+24¦192.0.2.0/33¦192.0.02.1¦192.0.2¦2001:DB8::/32¦2001:db8:0:0:0:0:0:1¦::ffff:192.0.2.1¦fe80::/10¦fe80::%eth0/64¦::/0¦::/0.0.0.0";
const GLOB_PARTS: &str =
    "*¦*¦?¦a¦b¦1¦web¦[¦]¦[!¦[ab]¦[!a]¦[a-c]¦[b-a]¦-¦!¦^¦\\¦,¦[]¦[^¦é¦&&¦~~¦[--¦z-a";
const REGEX_ATOMS: &str = r"a¦b¦a¦b¦1¦web¦.¦.¦\d¦\w¦\s¦\D¦\W¦\S¦\b¦\B¦^¦$¦\A¦\Z¦\1¦\2¦[ab]¦[^a]¦[a-c\d]¦[^\W1]¦[]a]¦[a-]¦[[:alpha:]]¦[a&&b]¦[\b\x61]¦[h-k]¦i¦s¦k¦é¦\.¦\<¦\-¦\x61¦\141¦\u00e9¦\n¦\0¦ ¦#¦,¦(?P=n)¦(?#c)¦()¦{¦}¦]";
const REGEX_JUNK: &str = r"(¦)¦[¦*¦\¦\z¦\p{L}¦\8¦\x6¦\400¦[b-a]¦[\d-a]¦(?<n>a)¦(?i)¦(?-i)¦(?L)¦(?au)¦{2,1}¦(?¦(?(0)a)¦(?(9)a)¦(?(1)a|b|c)";
const REGEX_GROUPS: &str = "(¦(¦(¦(?:¦(?:¦(?=¦(?!¦(?<=¦(?<!¦(?P<n>¦(?>¦(?i:¦(?-i:¦(?s:¦(?a:¦(?(1)";
const REGEX_REPEATS: &str = "*¦*¦+¦+¦?¦?¦*?¦+?¦??¦{2}¦{1,2}¦{,2}¦{1,}¦{0}¦{,}¦{}¦*+¦?+";
const GROUPS: usize = 8;

pub struct Generator {
    random: fastrand::Rng,
    ids: Vec<&'static str>,
    /// Paths that exist, each with the text of what is there.
    paths: Vec<Vec<String>>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ids: Vec<_> = IDS.split('¦').collect();
        random.shuffle(&mut ids);
        ids.truncate(18);
        Self {
            random,
            ids,
            paths: Vec::new(),
        }
    }

    pub fn fleet(&mut self) -> Json {
        let ids = self.ids.clone();
        let (uncached, cached) = ids.split_at(2);
        let minions: Map<_, _> = cached
            .iter()
            .map(|id| (id.to_string(), self.minion()))
            .collect();
        let groups: Map<_, _> = (0..GROUPS)
            .map(|at| (format!("g{at}"), self.nodegroup()))
            .collect();
        json!({"minions": minions, "uncached": uncached, "nodegroups": groups})
    }

    pub fn case(&mut self) -> Case {
        use TargetKind::*;
        let kinds = [
            Compound, Compound, Compound, Pcre, Pcre, Pcre, Grain, GrainPcre, GrainPcre,
        ];
        let kind = self
            .random
            .choice([&TargetKind::ALL[..], &kinds].concat())
            .unwrap();
        let delimiter = self.one_in(10).then(|| self.pick("|¦/¦::¦a").to_owned());
        let cut = delimiter.as_deref().unwrap_or(":");
        let target = match kind {
            Glob => self.glob(),
            Pcre => self.whole_regex(),
            List => self.list(",¦,¦,¦ ¦, ¦,,"),
            Grain | Pillar | PillarExact => self.lookup(cut, Self::glob),
            GrainPcre | PillarPcre => self.lookup(cut, Self::whole_regex),
            Ipcidr => self.address(),
            Nodegroup => self.group_name(),
            Compound => self.compound(3),
        };
        Case {
            kind,
            target,
            delimiter,
            ..Case::default()
        }
    }

    fn minion(&mut self) -> Json {
        let (mut grains, pillar) = (self.map(&[], 7), self.map(&[], 7));
        for name in ["ipv4", "ipv6"] {
            grains[name] = match self.random.usize(..60) {
                0 => json!(["junk"]),
                1..5 => json!(self.pick(ADDRESSES)),
                _ => json!([self.pick(ADDRESSES), self.pick(ADDRESSES)]),
            };
        }
        json!({"grains": grains, "pillar": pillar})
    }

    fn map(&mut self, path: &[String], size: usize) -> Json {
        let entries = (0..self.random.usize(1..=size)).map(|_| {
            let key = self.pick(KEYS);
            let path = [path, &[key.trim_start_matches("!!").to_owned()]].concat();
            (key.to_owned(), self.value(&path))
        });
        Json::Object(entries.collect())
    }

    fn value(&mut self, path: &[String]) -> Json {
        let value = match self.random.usize(..if path.len() < 4 { 10 } else { 6 }) {
            0..4 => json!(self.pick(TEXTS)),
            4..6 => serde_json::from_str(self.pick(SCALARS)).unwrap(),
            6..8 => return self.map(path, 3),
            _ => {
                let members = (0..self.random.usize(1..4))
                    .map(|at| self.value(&[path, &[at.to_string()]].concat()));
                return Json::Array(members.collect());
            }
        };
        let text = value
            .as_str()
            .map_or(value.to_string().replace("null", "None"), str::to_owned);
        self.paths.push([path, &[text]].concat());
        value
    }

    fn nodegroup(&mut self) -> Json {
        let text = if self.one_in(3) {
            self.list(" ")
        } else {
            self.compound(2)
        };
        match self.random.usize(..12) {
            0 => json!([text, "or", self.term()]),
            1 => json!([1, "or", self.term()]),
            2..6 => text.split(' ').collect(),
            _ => json!(text),
        }
    }

    fn compound(&mut self, depth: usize) -> String {
        match self.random.usize(..if depth == 0 { 1 } else { 20 }) {
            0..4 => self.term(),
            4..7 => format!("not {}", self.compound(depth - 1)),
            7..10 => format!("( {} )", self.compound(depth - 1)),
            10 => format!(
                "{} {}",
                self.compound(depth - 1),
                self.pick("(¦)¦( )¦or¦a¦AND b")
            ),
            _ => [self.compound(depth - 1), self.compound(depth - 1)]
                .join(self.pick(" and ¦ or ¦ or ¦ not ¦\u{1c}or\u{a0}")),
        }
    }

    fn term(&mut self) -> String {
        let term = match self.random.usize(..24) {
            0..5 => self.glob(),
            5..7 => format!("E@{}", self.whole_regex()),
            7..9 => format!("L@{}", self.list(",¦,¦,¦,,")),
            9..14 => format!("{}@{}", self.pick("G¦I"), self.lookup(":", Self::glob)),
            14..16 => format!(
                "{}@{}",
                self.pick("P¦J"),
                self.lookup(":", Self::whole_regex)
            ),
            16 => format!(
                "{}|@{}",
                self.pick("G¦P¦I¦J¦L"),
                self.lookup("|", Self::glob)
            ),
            17 => format!("S@{}", self.address()),
            18..21 => format!("N@{}", self.group_name()),
            21 => format!("{}{}", self.pick("M@¦T@¦T@vm:¦g@¦G@@¦!¦("), self.id()),
            _ => self.id().to_owned(),
        };
        term.replace(char::is_whitespace, "?")
    }

    fn lookup(&mut self, delimiter: &str, pattern: fn(&mut Self) -> String) -> String {
        let mut steps = self.paths[self.random.usize(..self.paths.len())].clone();
        for _ in 0..self.random.usize(..3) {
            let (at, last) = (self.random.usize(..steps.len()), steps.len() - 1);
            match self.random.usize(..6) {
                0 => steps[at] = self.pick(STEPS).to_owned(),
                1 => steps[at] = "*".to_owned(),
                2 if last > 1 => drop(steps.remove(at)),
                3 => steps[last] = steps[last].to_uppercase(),
                _ => steps[last] = pattern(self),
            }
        }
        steps.join(delimiter)
    }

    fn glob(&mut self) -> String {
        let parts: String = (0..self.random.usize(1..5))
            .map(|_| self.pick(GLOB_PARTS))
            .collect();
        parts + self.pick("*¦*¦]*¦")
    }

    fn whole_regex(&mut self) -> String {
        let flags = if self.one_in(4) {
            self.pick("(?i)¦(?i)¦(?s)¦(?m)¦(?x)¦(?a)¦(?ai)")
        } else {
            ""
        };
        format!("{flags}{}{}", self.pick("¦¦.*"), self.regex(2))
    }

    fn regex(&mut self, depth: usize) -> String {
        let mut regex = String::new();
        for _ in 0..self.random.usize(1..4) {
            regex += &match self.random.usize(..40) {
                0 => self.pick(REGEX_JUNK).to_owned(),
                1..4 => format!("|{}", self.pick(REGEX_ATOMS)),
                4..15 if depth > 0 => {
                    format!("{}{})", self.pick(REGEX_GROUPS), self.regex(depth - 1))
                }
                _ => self.pick(REGEX_ATOMS).to_owned(),
            };
            regex += if self.one_in(3) {
                self.pick(REGEX_REPEATS)
            } else {
                ""
            };
        }
        regex
    }

    fn list(&mut self, separators: &'static str) -> String {
        let names: Vec<_> = (0..self.random.usize(1..4))
            .map(|_| self.pick(IDS))
            .collect();
        names.join(self.pick(separators))
    }

    fn address(&mut self) -> String {
        let choices = if self.one_in(3) { ADDRESSES } else { NETWORKS };
        self.pick(choices).to_owned()
    }

    fn group_name(&mut self) -> String {
        format!("g{}", self.random.usize(..=GROUPS))
    }

    fn id(&mut self) -> &'static str {
        self.ids[self.random.usize(..self.ids.len())]
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        self.random
            .choice(choices.split('¦').collect::<Vec<_>>())
            .unwrap()
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.random.usize(..times) == 0
    }
}
