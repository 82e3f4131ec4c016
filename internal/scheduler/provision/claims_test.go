package provision

import (
	"fmt"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBindingConditions(t *testing.T) {
	for condition, want := range map[string]string{"Other": "false <nil>", "Attached": "true <nil>", "Failed": "false device d0 has the condition Failed"} {
		status := resourcev1.ResourceClaimStatus{
			Allocation: &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{
				{Device: "d0", BindingConditions: []string{"Attached"}, BindingFailureConditions: []string{"Failed"}},
			}}},
			Devices: []resourcev1.AllocatedDeviceStatus{{Device: "d0", Conditions: []metav1.Condition{{Type: condition, Status: metav1.ConditionTrue}}}},
		}
		if ready, err := devicesReady(&status); fmt.Sprint(ready, err) != want {
			t.Errorf("with %s: got %t, %v; want %s", condition, ready, err, want)
		}
	}
}
