// Package setup is the stored form of a scheduler's flags, so that commands elsewhere can judge as it does.
package setup

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"allot.sh/allot/internal/inspect/snapshot"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

const (
	// Name is the ConfigMap, in Allot's namespace, that holds the published Setup.
	Name    = "allot-setup"
	key     = "setup.json"
	version = 1
)

// Setup is what a scheduler is told by its flags, and so cannot be read from other objects.
type Setup struct {
	// Names are all that pods may call Allot, even one that is left to KAI for now.
	Names []string
	// Namespace is Allot's own.
	Namespace string
	Settings  model.Settings
	DrainOn   translate.DrainTriggers
	// RestrictNodes is --restrict-node-scheduling.
	RestrictNodes bool
}

type storedSetup struct {
	Version       int                     `json:"version"`
	Names         []string                `json:"schedulerNames"`
	Settings      snapshot.Settings       `json:"settings"`
	DrainOn       translate.DrainTriggers `json:"drainOn,omitzero"`
	RestrictNodes bool                    `json:"restrictNodeScheduling,omitzero"`
}

// ConfigMap returns what a scheduler applies to publish the setup.
func (s *Setup) ConfigMap() (*applycorev1.ConfigMapApplyConfiguration, error) {
	text, err := json.Marshal(&storedSetup{version, s.Names, snapshot.Settings(s.Settings), s.DrainOn, s.RestrictNodes})
	if err != nil {
		return nil, err
	}
	return applycorev1.ConfigMap(Name, s.Namespace).WithData(map[string]string{key: string(text)}), nil
}

// Fetch overlays the setup with the one that is published in its namespace. It
// leaves it alone if there is none, or none that the user and this version can read.
func (s *Setup) Fetch(ctx context.Context, kube kubernetes.Interface) error {
	stored, err := kube.CoreV1().ConfigMaps(s.Namespace).Get(ctx, Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return nil
	case err != nil:
		return fmt.Errorf("cannot read the scheduler's settings: %w", err)
	}
	var read storedSetup
	if json.Unmarshal([]byte(stored.Data[key]), &read) == nil && read.Version == version && len(read.Names) > 0 {
		s.Names, s.Settings, s.DrainOn, s.RestrictNodes = read.Names, model.Settings(read.Settings), read.DrainOn, read.RestrictNodes
	}
	return nil
}
