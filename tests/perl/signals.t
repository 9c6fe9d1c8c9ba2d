#!/usr/bin/env perl
# Signals that come within an event. The backend that is the argument raises SIGUSR1 and SIGUSR2 in each.
use v5.26;
use warnings;

use POSIX qw(SIGUSR1 SIGUSR2 SIGHUP SA_SIGINFO SIG_BLOCK);
use Test::More;

my ($raising) = @ARGV;
my @seen;

sub handle {
    my ( $signal, $handler, $flags ) = @_;
    POSIX::sigaction( $signal, POSIX::SigAction->new( $handler, POSIX::SigSet->new(SIGHUP), $flags // 0 ) ) or die "$!\n";
    return;
}

BEGIN {
    POSIX::sigaction( SIGUSR1, POSIX::SigAction->new( sub { die "early\n" } ) );
}
use Devel::Tracetap;

sub leaf { return 1 }

sub is_blocked {
    my ($signal) = @_;
    POSIX::sigprocmask( SIG_BLOCK, POSIX::SigSet->new, my $mask = POSIX::SigSet->new );
    return $mask->ismember($signal);
}

# Calls `leaf` three times, and returns how each call ended.
sub raised {
    my ($probe) = @_;
    my @tracers = map { Devel::Tracetap::attach($_) } "perl:main:leaf:$probe | \"$raising\"", 'perl:main:leaf: | counter by=task';
    my @ends    = map { eval { leaf(); "returned\n" } // $@ } 1 .. 3;
    is_deeply [ map { @{ $_->detach }{qw(offered dropped errors)} } @tracers ], [ 3, 0, 0, 6, 0, 0 ], 'no event is lost';
    return join q{}, @ends;
}

local $SIG{USR2} = 'IGNORE';
is raised('sub-entry'), "early\n" x 3, 'a handler that was set before the module was loaded may die';

handle( SIGUSR1, sub { die "first\n" } );
handle( SIGUSR2, sub { push @seen, 'second' } );
is raised($_), "first\n" x 3, "a handler may die in $_" for qw(sub-entry sub-return);
is "@seen", join( q{ }, ('second') x 6 ), 'the next signal is not lost';

@seen = ();
POSIX::sigprocmask( POSIX::SIG_SETMASK, POSIX::SigSet->new );
handle( SIGUSR1, sub { my ( undef, $info ) = @_; push @seen, $info->{pid}, is_blocked(SIGUSR1), is_blocked(SIGHUP) }, SA_SIGINFO );
handle( SIGUSR2, 'IGNORE' );
raised('sub-entry');
is_deeply [ @seen, is_blocked(SIGUSR1), is_blocked(SIGHUP) ], [ ( $$, 1, 1 ) x 3, 0, 0 ], 'it has its information and its mask';

{
    # Under PERL_SIGNALS=unsafe, an old perl leaves the signal blocked.
    local $SIG{USR1} = sub { POSIX::sigprocmask( POSIX::SIG_UNBLOCK, POSIX::SigSet->new(SIGUSR1) ); die "plain\n" };
    is raised('sub-entry'), "plain\n" x 3, 'so may one of %SIG, whatever PERL_SIGNALS says';
    POSIX::sigaction( SIGUSR1, undef, my $old = POSIX::SigAction->new );
    ok $old->safe, 'which is still known to be safe';
}

subtest 'signals do not pile up while a call of the library lasts' => sub {
    my $count = 0;
    local $SIG{USR1} = sub { $count++ };
    my $tracer = Devel::Tracetap::attach("perl:main:leaf:sub-entry | \"$raising\" times=200");
    ok eval { leaf(); 1 } && $count;
};

done_testing;
