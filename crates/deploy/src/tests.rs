use proptest::prelude::*;
use serde_json::Value;

use crate::*;

const AWKWARD: &str = r#"(a|ä|«base»|'|"|\$|\(|\{|\}| |#|: |\n|\r|\x{2028}|\x{85}|\\|---){0,10}"#;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).expect(text)
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn any_text_stays_text_in_a_workflow_or_is_refused(word in AWKWARD, settings in AWKWARD) {
        let [base, cron, source, label, mention] = [(); 5].map(|()| word.clone());
        let actions = Actions { base, cron, source, label, mention, jobs: 2, dispatch: vec![word.clone()], reaches_out: true };
        let luggage = Luggage { settings: settings.clone(), keys: vec!["KEY".into()], arguments: vec![word.clone()] };
        let Ok([cycle, verify]) = actions.files(&luggage) else {
            prop_assert!(word.contains(template::is_odd) || word.contains("}}") || [&word, &settings].iter().any(|it| it.contains("${{")), "{:?}", word);
            return Ok(());
        };
        let (cycle, _) = (yaml(&cycle.text), yaml(&verify.text));
        let work = cycle["jobs"]["git-agent-cycle"]["steps"].as_array().unwrap().last().unwrap();
        prop_assert_eq!(&cycle["on"]["push"]["branches"][0], &word);
        prop_assert_eq!(work["env"]["GIT_AGENT_SETTINGS"].as_str().unwrap().trim_end(), settings.trim_end());
        prop_assert_eq!(shlex::split(work["run"].as_str().unwrap()).unwrap().pop(), Some(word));
    }

    #[test]
    fn any_text_stays_text_in_a_manifest(word in AWKWARD) {
        let cluster = Kubernetes { namespace: word.clone(), repo: Some(word.clone()), ..Kubernetes::default() };
        let manifests = cluster.manifests(&Luggage { settings: word.clone(), ..Luggage::default() });
        let deployment = yaml(manifests.split("\n---\n").nth(2).unwrap());
        let (container, plain) = (&deployment["spec"]["template"]["spec"]["containers"][0], word.replace('$', "$$"));
        prop_assert_eq!(&deployment["metadata"]["namespace"], &word);
        prop_assert_eq!(&container["args"][4], &format!("--repo={plain}"));
        prop_assert_eq!(container["env"][0]["value"].as_str().unwrap().trim_end(), plain.trim_end());
    }
}
