//! Each clause of the rule by itself, both ways. The models look only for a second holder, so they
//! do not miss a tenure that is withheld.

use super::*;

const ALL: [u16; 3] = [1, 2, 3];
/// In seconds, as are all times here.
const TRUST: u64 = 3;
const MEMORY: u64 = 5;
const LONGEST_FAILOVER: u64 = 20;
/// Nobody was elected before this.
const START: u64 = 100;

/// Three members that go by their ports, of which two condemn and elect.
struct Scene {
    epoch: Instant,
    electorate: Electorate,
    tenure: Tenure,
}

fn id(member: u16) -> Id {
    member.to_string().into()
}

fn address(member: u16) -> Address {
    Address::tcp("127.0.0.1", member)
}

impl Scene {
    fn new() -> Self {
        let member = |port| Member {
            id: id(port),
            address: address(port),
            votes: true,
            may_lead: true,
            is_out_of_reach: false,
        };
        let epoch = Instant::now();
        Self {
            epoch,
            electorate: Electorate {
                members: ALL.map(member).into(),
                to_condemn: 2,
                to_elect: 2,
                to_hear: 2,
                memory: Duration::from_secs(MEMORY),
                longest_failover: Duration::from_secs(LONGEST_FAILOVER),
            },
            tenure: Tenure::new(epoch + Duration::from_secs(START), None),
        }
    }

    fn at(&self, time: u64) -> Instant {
        self.epoch + Duration::from_secs(time)
    }

    fn third(&mut self) -> &mut Member {
        &mut self.electorate.members[2]
    }

    fn trust(&self, asked: u64) -> Answer {
        Answer {
            asked: self.at(asked),
            trusts_until: Some(self.at(asked + TRUST)),
            may_promote: false,
            objects: false,
            lost_touch: BTreeMap::new(),
        }
    }

    fn objection(&self, asked: u64) -> Answer {
        Answer {
            may_promote: true,
            objects: true,
            ..self.trust(asked)
        }
    }

    fn hear(&mut self, member: u16, answer: Answer, now: u64) -> Assessment {
        let now = self.at(now);
        self.tenure.hear(&id(member), answer, now);
        self.tenure.assess(&self.electorate, now)
    }

    fn trusted_by(&mut self, members: &[u16], now: u64) -> Assessment {
        let mut assessment = Assessment::default();
        for member in members {
            assessment = self.hear(*member, self.trust(now), now);
        }
        assessment
    }

    /// How long the first two members must go on answering, from `start`, until there is a tenure.
    fn time_to_tenure(&mut self, start: u64) -> Option<u64> {
        (0..60).find(|time| self.trusted_by(&[1, 2], start + time).tenure.is_some())
    }
}

#[test]
fn the_word_of_all_gives_a_tenure_that_rests_on_no_guess() {
    let mut scene = Scene::new();
    let assessment = scene.trusted_by(&ALL, START);
    let (since, until) = (scene.at(START), scene.at(START + TRUST));
    assert_eq!(assessment.tenure, Some(Span { since, until }));
    assert!(!assessment.is_presumed);
}

#[test]
fn without_one_member_the_others_must_have_trusted_for_as_long_as_a_suspicion_is_remembered() {
    let mut scene = Scene::new();
    scene.third().may_lead = false;
    assert_eq!(scene.time_to_tenure(START), Some(MEMORY));
}

#[test]
fn a_quiet_past_is_assumed_only_until_the_first_gap() {
    let mut scene = Scene::new();
    scene.third().may_lead = false;
    scene.tenure = Tenure::new(scene.at(START), Some(scene.at(START + 1)));
    assert_eq!(scene.time_to_tenure(START), Some(0));
    assert_eq!(scene.time_to_tenure(START + TRUST + 1), Some(MEMORY));
}

#[test]
fn a_silent_member_that_may_lead_is_waited_for_as_long_as_a_failover_can_take() {
    let time = Scene::new().time_to_tenure(START);
    assert_eq!(time, Some(MEMORY + LONGEST_FAILOVER));
}

#[test]
fn a_member_is_passed_over_only_if_it_was_cut_off_before_it_could_be_elected() {
    for (since, is_passed_over) in [
        ([Some(START - 1), Some(START)], true),
        ([Some(START - 1), Some(START + 1)], false),
        ([Some(START - 1), None], false),
    ] {
        let (mut scene, now) = (Scene::new(), START + 2);
        let mut assessment = Assessment::default();
        for (member, since) in ALL.into_iter().zip(since) {
            let mut answer = scene.trust(now);
            let lost_touch = since.map(|since| (id(3), scene.at(since)));
            answer.lost_touch.extend(lost_touch);
            assessment = scene.hear(member, answer, now);
        }
        assert_eq!(assessment.tenure.is_some(), is_passed_over, "{since:?}");
        assert_eq!(assessment.unseen, []);
    }
}

#[test]
fn a_tenure_is_a_guess_if_a_member_out_of_reach_can_condemn_by_itself() {
    for (to_condemn, is_presumed) in [(1, true), (2, false)] {
        let mut scene = Scene::new();
        scene.third().is_out_of_reach = true;
        scene.electorate.to_condemn = to_condemn;
        let assessment = scene.trusted_by(&[1, 2], START);
        assert!(assessment.tenure.is_some());
        assert_eq!(assessment.unseen, [address(3)]);
        assert_eq!(assessment.is_presumed, is_presumed);
    }
}

#[test]
fn an_objection_ends_no_tenure_and_stands_for_as_long_as_a_failover_can_take() {
    let mut scene = Scene::new();
    scene.trusted_by(&ALL, START);
    let objected = scene.hear(3, scene.objection(START + 1), START + 1);
    assert!(objected.tenure.is_some());

    let before = scene.trusted_by(&[1, 2], START + LONGEST_FAILOVER);
    assert_eq!(before.objectors, [address(3)]);
    let after = scene.trusted_by(&[1, 2], START + LONGEST_FAILOVER + 2);
    assert_eq!(after.objectors, []);
}

#[test]
fn the_answer_to_an_earlier_question_withdraws_no_objection() {
    let mut scene = Scene::new();
    scene.hear(3, scene.objection(START + 1), START + 1);
    let assessment = scene.hear(3, scene.trust(START), START + 2);
    assert_eq!(assessment.objectors, [address(3)]);
}
