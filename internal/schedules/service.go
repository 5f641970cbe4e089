package schedules

import (
	"context"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/jobs"
)

const (
	defaultStartingDeadline = time.Hour
	minStartingDeadline     = time.Second
	maxStartingDeadline     = 7 * 24 * time.Hour

	listBatchSize = 32
	maxPageBytes  = 4 << 20

	keyDeletedReason = "its API key was deleted or has expired"
)

// Jobs is the part of jobs.Service that schedules use.
type Jobs interface {
	Create(ctx context.Context, principal auth.Principal, spec *jobs.Spec, o jobs.CreateOptions) (jobs.Creation, error)
	Get(ctx context.Context, principal auth.Principal, id string) (*jobs.Job, error)
}

// Options are the dependencies of a Service.
type Options struct {
	Settings
	Store    Store
	Jobs     Jobs
	FindKey  func(name string) *auth.Key // returns nil if there is none
	CountRun func(state string)          // is called once for each run that reaches a final state
	Audit    *audit.Log
	Log      *slog.Logger
	IsShared bool // other nodes write to Store
}

// Service manages schedules for principals, and runs them.
type Service struct {
	Options
	wakeup chan struct{}
}

// New returns a service that creates no job until Run is called.
func New(options Options) *Service { return &Service{Options: options, wakeup: make(chan struct{}, 1)} }

// Create stores a schedule that acts under the principal's key. The fields that fields lacks get their defaults.
// A dry run stores nothing, and returns the schedule with its Plan.
func (s *Service) Create(
	ctx context.Context, principal auth.Principal, name string, fields Change, isDryRun bool,
) (*Schedule, error) {
	if err := endpoint.CheckName(name); err != nil {
		return nil, apierror.Invalidf("%v", err)
	}
	schedule := &Schedule{ID: uuid.NewString(), Name: name, Owner: getOwner(principal.Key), IsPaused: true}
	fields.applyDefinition(schedule)
	schedule.setAuthor(principal)
	if err := s.validateDefinition(schedule); err != nil {
		return nil, err
	}
	if err := s.planJob(ctx, principal, schedule, isDryRun); err != nil {
		return nil, err
	}
	schedule.CreatedAt = time.Now().UTC()
	if fields.IsPaused == nil || !*fields.IsPaused {
		if err := schedule.resume(schedule.CreatedAt); err != nil {
			return nil, err
		}
	}
	isNameFree, err := s.addSchedule(ctx, principal, schedule, isDryRun)
	if err != nil {
		return nil, err
	}
	if !isNameFree {
		return nil, apierror.Invalidf("name: a schedule named %q exists; delete it, or pick another name", name)
	}
	return schedule, nil
}

func (s *Service) addSchedule(
	ctx context.Context, principal auth.Principal, schedule *Schedule, isDryRun bool,
) (isNameFree bool, err error) {
	if isDryRun {
		existing, err := s.Store.FindSchedule(ctx, schedule.Name)
		return existing == nil, err
	}
	defer s.wakeRunner() // also after an error, since the commit may have succeeded
	isAdded, err := s.Store.AddSchedule(ctx, schedule, s.checkCapacity)
	if isAdded {
		s.logDefinition(principal, "schedule created", schedule)
	}
	return isAdded, err
}

func (s *Service) logDefinition(principal auth.Principal, message string, schedule *Schedule) {
	s.Audit.LogChange(principal, message, slog.String("name", schedule.Name),
		audit.NewTextAttr("cron", schedule.Cron), slog.String("timeZone", schedule.TimeZone),
		audit.NewTextAttr("method", schedule.Job.Method))
}

// setAuthor records the user who has set the job of s, and the scope of the owner's key at that time.
func (s *Schedule) setAuthor(owner auth.Principal) {
	scope := owner.DeviceScope()
	s.DeviceScope = scope.Patterns
	s.LabelScope = scope.Labels
	s.Subject = owner.User.GetSubject()
}

// validateDefinition checks what depends on neither the key nor the devices.
func (s *Service) validateDefinition(schedule *Schedule) error {
	table, err := parseTimetable(schedule.Cron, schedule.TimeZone)
	size := getSize(&schedule.Job)
	switch {
	case err != nil:
		return err
	case table.findNext(time.Now()).IsZero():
		return apierror.Invalidf("cron %q never fires: no date matches it", schedule.Cron)
	case schedule.StartingDeadline < minStartingDeadline || schedule.StartingDeadline > maxStartingDeadline:
		return apierror.Invalidf("startingDeadline must be from %v to %v", minStartingDeadline, maxStartingDeadline)
	case !schedule.Job.NotBefore.IsZero():
		return apierror.Invalidf("job: notBefore cannot be used in a schedule, whose cron sets the start")
	case size > s.MaxSize:
		return apierror.Errorf(apierror.TooLarge,
			"job has %d bytes, which is over the limit of %d (schedules.maxSize)", size, s.MaxSize)
	}
	return nil
}

// planJob fails unless owner could create the job of schedule now. It sets schedule.Plan if shouldSetPlan is true.
func (s *Service) planJob(ctx context.Context, owner auth.Principal, schedule *Schedule, shouldSetPlan bool) error {
	plan, err := s.Jobs.Create(ctx, owner, &schedule.Job, jobs.CreateOptions{DryRun: true})
	if err != nil {
		rejection := *apierror.AsError(err)
		rejection.Detail = "job: " + rejection.Detail
		return &rejection
	}
	if shouldSetPlan {
		schedule.Plan = &plan
	}
	return nil
}

// getSize returns the bytes of the fields of spec that have no small limit of their own, with their JSON delimiters.
func getSize(spec *jobs.Spec) int {
	size := len(spec.Method) + len(spec.Params)
	for _, id := range spec.Devices {
		size += len(id) + len(`"",`)
	}
	for name, value := range spec.Labels {
		size += len(name) + len(value) + len(`"":"",`)
	}
	return size
}

func (s *Service) checkCapacity(counts Counts) error {
	const format = "a %s holds at most %d schedules (schedules.%s); delete one first"
	switch {
	case counts.OfOwner >= s.MaxPerKey:
		return apierror.Errorf(apierror.TooLarge, format, "key", s.MaxPerKey, "maxPerKey")
	case counts.Total >= s.MaxCount:
		return apierror.Errorf(apierror.TooLarge, format, "gateway", s.MaxCount, "maxCount")
	}
	return nil
}

// Get returns a schedule. One that the principal may not read is not found.
func (s *Service) Get(ctx context.Context, principal auth.Principal, name string) (*Schedule, error) {
	schedule, err := s.loadReadable(ctx, principal, name)
	if err != nil {
		return nil, err
	}
	return s.prepareForReader(principal, schedule), nil
}

// List returns up to limit schedules that the principal may read, and whose names follow after, in order.
// next is the value of after for the next page, or "" on the last one.
func (s *Service) List(
	ctx context.Context, principal auth.Principal, after string, limit int,
) (page []*Schedule, next string, err error) {
	pageBytes := 0
	for {
		batch, err := s.Store.ListSchedules(ctx, after, listBatchSize)
		if err != nil {
			return nil, "", err
		}
		for _, schedule := range batch {
			after = schedule.Name
			if !canRead(principal, schedule) {
				continue
			}
			if len(page) == limit || pageBytes > maxPageBytes {
				return page, page[len(page)-1].Name, nil
			}
			pageBytes += getSize(&schedule.Job)
			page = append(page, s.prepareForReader(principal, schedule))
		}
		if len(batch) < listBatchSize {
			return page, "", nil
		}
	}
}

// Delete deletes a schedule. The jobs that it has created continue.
func (s *Service) Delete(ctx context.Context, principal auth.Principal, name string) error {
	schedule, err := s.loadChangeable(ctx, principal, name)
	if err != nil {
		return err
	}
	if err := s.Store.DeleteSchedule(ctx, schedule.ID); err != nil {
		return err
	}
	s.Audit.LogChange(principal, "schedule deleted", slog.String("name", name))
	return nil
}
