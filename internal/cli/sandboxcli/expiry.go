package sandboxcli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
)

func addExpiryFlags(cmd *cobra.Command, e *sandbox.Expiry) {
	flags := cmd.Flags()
	flags.Var((*positiveDuration)(&e.Lifetime), "lifetime", "end after so long, counted from now")
	flags.StringVar((*string)(&e.OnExpiry), "on-expiry", "", "how the lifetime ends: delete, which is the default, or suspend")
	flags.Var((*positiveDuration)(&e.MaxUnused), "max-unused", "delete after so long without running")
}

// positiveDuration is a flag that refuses 0, which could mean either "at once" or "never".
type positiveDuration sandbox.Duration

func (d *positiveDuration) Set(text string) error {
	return (*sandbox.Duration)(d).UnmarshalJSON([]byte(text))
}

func (d *positiveDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (*positiveDuration) Type() string { return "duration" }

func newExpireCommand() *cobra.Command {
	var expiry sandbox.Expiry
	cmd := forNames("expire", "changed", "Replace when sandboxes end by themselves", func(cmd *cobra.Command, c client.Client, name string) error {
		_, err := c.SetExpiry(cmd.Context(), name, expiry)
		return err
	})
	addExpiryFlags(cmd, &expiry)
	never := cmd.Flags().Bool("never", false, "take the expiry away")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *never != (expiry == sandbox.Expiry{}) {
			return fmt.Errorf("give --lifetime or --max-unused, or else --never")
		}
		return nil
	}
	return cmd
}

// describeExpiry words each way in which a sandbox will end by itself.
func describeExpiry(s sandbox.Sandbox) string {
	in := func(t time.Time) string { return duration.HumanDuration(max(0, time.Until(t))) }
	var ways []string
	if !s.Expires.IsZero() {
		ways = append(ways, fmt.Sprint(s.OnExpiry, " in ", in(s.Expires)))
	}
	if s.MaxUnused > 0 {
		ways = append(ways, "delete if unused for "+duration.HumanDuration(time.Duration(s.MaxUnused)))
	}
	if deletedSooner := s.OnExpiry == sandbox.Delete && !s.Expires.After(s.Deadline); !s.Deadline.IsZero() && !deletedSooner {
		ways = append(ways, "delete in "+in(s.Deadline)+" at the latest")
	}
	return cmp.Or(strings.Join(ways, ", "), "-")
}
