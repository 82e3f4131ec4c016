package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/cli/when"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/internal/question/present"
	"allot.sh/allot/internal/scheduler/translate"
)

// This file holds what `allot reserve` and `allot drain --at` share: asking for a Reservation, and telling the answer.

const (
	answerPoll = 100 * time.Millisecond
	// answerPatience outlasts a change of leader.
	answerPatience = 45 * time.Second
)

var errNoReservations = errors.New("the cluster does not serve reservations; restart Allot with `allot serve --install` to add them")

// period is the flags that say when.
type period struct {
	// startFlag is what the command calls the start.
	startFlag, start string
	length           lengthFlag
}

// setIn gives a spec its start and its end.
func (p *period) setIn(spec *allot.ReservationSpec, now time.Time) error {
	start, err := when.Ahead(p.start, now)
	switch length := time.Duration(p.length); {
	case err != nil:
		return fmt.Errorf("%s is %q; %w", p.startFlag, p.start, err)
	case start.Before(now.Truncate(time.Minute)):
		return fmt.Errorf("%s is %s, which has passed", p.startFlag, zonedTime(start))
	case length < time.Second:
		return errors.New("say how long with --for, such as 4h or 2d")
	case length > translate.MaxReservation:
		return errors.New("--for may be 366d at most")
	}
	spec.Start.Time = start.Truncate(time.Second)
	spec.End.Time = spec.Start.Add(time.Duration(p.length).Truncate(time.Second))
	return nil
}

// zonedTime writes a time in the user's zone, and names that.
func zonedTime(t time.Time) string {
	if t = t.Local(); t.Second() != 0 {
		return t.Format("Mon 2006-01-02 15:04:05 MST")
	}
	return t.Format("Mon 2006-01-02 15:04 MST")
}

func checkReservationName(name string) error {
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return fmt.Errorf("%q cannot name a reservation: use up to 253 lower-case letters, digits, hyphens and dots", name)
	}
	return nil
}

// book returns the answer to a reservation. Unless it is accepted, nothing is left in the cluster.
func (o *observer) book(ctx context.Context, wanted *allot.Reservation, dryRun bool) (answer view.Reservation, err error) {
	if dryRun {
		answer, err = o.tryBooking(ctx, wanted.Spec)
		answer.Name = wanted.Name
		return answer, err
	}
	clients, err := o.clients()
	if err != nil {
		return answer, err
	}
	client := clients.ReservationClient()
	made, err := client.Create(ctx, wanted, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return answer, errNoReservations
	case apierrors.IsAlreadyExists(err):
		return answer, fmt.Errorf("there is a reservation %q already; choose another name, or cancel that one first", wanted.Name)
	case apierrors.IsForbidden(err):
		return answer, fmt.Errorf("you may not book, so ask an administrator; --dry-run shows whether it would be accepted: %w", err)
	case err != nil:
		return answer, fmt.Errorf("cannot create the reservation: %w", err)
	}
	err = wait.PollUntilContextTimeout(ctx, answerPoll, answerPatience, false, func(ctx context.Context) (bool, error) {
		stored, err := client.Get(ctx, made.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, fmt.Errorf("cannot read the answer: %w", err)
		}
		if err == nil && stored.UID == made.UID {
			made = stored
		}
		return made.Status.State != "", nil
	})
	if wait.Interrupted(err) {
		err = errors.New("no answer came, so nothing is booked; is the scheduler running, and was it started after the Reservation CRD was added?")
	}
	if err != nil || made.Status.State == allot.ReservationRefused {
		// This must outlast an interrupt, or the reservation could be accepted with nobody told.
		left := client.Delete(context.WithoutCancel(ctx), made.Name, *metav1.NewPreconditionDeleteOptions(string(made.UID)))
		if left != nil && !apierrors.IsNotFound(left) {
			fmt.Fprintf(o.notes, "warning: reservation/%s is still there: %s\n", made.Name, inert.Line(left.Error()))
		}
	}
	return view.ReservationOf(made), err
}

// tryBooking asks a copy of the engine: the user's own, if they may read the whole cluster, or else Allot's.
func (o *observer) tryBooking(ctx context.Context, spec allot.ReservationSpec) (view.Reservation, error) {
	loaded, err := o.load(ctx)
	switch {
	case err != nil:
		return view.Reservation{}, err
	case loaded.Watches.Reservations.Absent():
		return view.Reservation{}, errNoReservations
	case !o.mustAsk(loaded):
		return view.New(loaded.State()).Try(spec), nil
	}
	answer, err := askAllot(ctx, o, present.Booking, o.namespace, spec)
	if err != nil {
		return answer, fmt.Errorf("you may not read enough of the cluster to try it, and %w", err)
	}
	return answer, nil
}

// tellAnswer writes an answer for people.
func (p *period) tellAnswer(out io.Writer, r *view.Reservation, dryRun bool) {
	subject, verdict := "reservation/"+r.Name, "accepted"
	if r.Name == "" {
		subject = "maintenance"
	}
	if r.State == allot.ReservationRefused {
		verdict = "refused"
	}
	if dryRun {
		verdict = "would be " + verdict + " (dry run)"
	}
	fmt.Fprintf(out, "%s %s\n", subject, verdict)
	fmt.Fprintf(out, "  From:  %s\n  Until: %s\n", zonedTime(r.Start), zonedTime(r.End))
	if r.Queue != "" && r.GPUs > 0 {
		fmt.Fprintf(out, "  GPUs:  %s, for queue %s\n", amount(r.GPUs), inert.Line(r.Queue))
	}
	if len(r.Nodes) > 0 {
		printWrapped(out, "  Nodes: ", listNodes(r.Nodes))
	}
	for _, c := range r.Conflicts {
		printWrapped(out, "  - ", inert.Line(message.WithPods(c))+".")
	}
	if !r.EarliestStart.IsZero() {
		fmt.Fprintf(out, "The earliest start that would do is %s: %s %s\n", zonedTime(r.EarliestStart), p.startFlag, r.EarliestStart.Local().Format(time.RFC3339))
	}
}

// listNodes lists the first few.
func listNodes(names []string) string {
	const shown = 16
	if len(names) <= shown {
		return inert.Line(strings.Join(names, ", "))
	}
	return inert.Line(strings.Join(names[:shown], ", ")) + " and " + english.Plural(len(names)-shown, "other", "")
}

// exitFor gives a refusal, which has been told, its exit status.
func exitFor(r *view.Reservation) error {
	if r.State == allot.ReservationRefused {
		return statusError(1)
	}
	return nil
}
