package translate

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

const followersVersion = 1

// storedFollowers is the value of api.FollowersAnnotation.
type storedFollowers struct {
	Version   int              `json:"version"`
	Followers []storedFollower `json:"followers"`
}

type storedFollower struct {
	SubGroups    []string             `json:"subGroups,omitempty"`
	OwnLeader    bool                 `json:"ownLeader,omitzero"`
	AtLeast      uint16               `json:"atLeast,omitzero"`
	Near         string               `json:"near,omitzero"`
	Requests     storedRequests       `json:"requests,omitempty"`
	NodeSelector map[string]string    `json:"nodeSelector,omitempty"`
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
	Tolerations  []corev1.Toleration  `json:"tolerations,omitempty"`
}

// FollowersAnnotation returns the value of [api.FollowersAnnotation].
func FollowersAnnotation(all []api.Followers) string {
	stored := storedFollowers{Version: followersVersion}
	for i := range all {
		f, spec := &all[i], &all[i].Spec
		one := storedFollower{
			SubGroups: f.SubGroups, OwnLeader: f.OwnLeader, AtLeast: f.AtLeast, Near: f.Near,
			Requests: storedRequests{}, NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations,
		}
		if spec.Affinity != nil {
			one.NodeAffinity = spec.Affinity.NodeAffinity
		}
		for name, quantity := range templateRequests(spec) {
			one.Requests[name] = quantity.String()
		}
		stored.Followers = append(stored.Followers, one)
	}
	text, _ := json.Marshal(stored) // nothing in it can fail
	return string(text)
}

// templateRequests returns the size of a pod that the API server has yet to default: a missing request is the limit.
func templateRequests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [...][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			r, requests := &containers[i].Resources, corev1.ResourceList{}
			maps.Copy(requests, r.Limits)
			maps.Copy(requests, r.Requests)
			r.Requests = requests
		}
	}
	return Requests(&pod)
}

func (p *problems) followers(text string) (all []model.Followers) {
	if text == "" {
		return nil
	}
	var stored storedFollowers
	if json.Unmarshal([]byte(text), &stored) != nil || stored.Version != followersVersion {
		p.add("its annotation %s cannot be read", api.FollowersAnnotation)
		return nil
	}
	for _, one := range stored.Followers {
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeSelector: one.NodeSelector, Affinity: &corev1.Affinity{NodeAffinity: one.NodeAffinity}, Tolerations: one.Tolerations}}
		size, inRange := one.Requests.size()
		needs := model.Needs{Size: size, Nodes: nodeRules(&pod.Spec)}
		if problem := bound(&pod, &needs); problem != "" || !inRange {
			p.add("the template of its followers asks for more than a pod may")
			return nil
		}
		for _, named := range size.Named {
			// Where nodes are tainted with a resource's name, admission adds this to the pods that ask for it.
			needs.Nodes.Tolerations = append(needs.Nodes.Tolerations, model.Toleration{Key: named.Name, AnyValue: true, Effect: string(corev1.TaintEffectNoSchedule)})
		}
		f := model.Followers{Subgroups: one.SubGroups, OwnLeader: one.OwnLeader, AtLeast: int(one.AtLeast), Near: one.Near, Size: size, Nodes: needs.Nodes}
		if len(f.Subgroups) == 0 {
			f.Subgroups = []string{""}
		}
		f.OtherGPUs, _ = migCharge(size) // the pods themselves will be told of a problem
		all = append(all, f)
	}
	return all
}
