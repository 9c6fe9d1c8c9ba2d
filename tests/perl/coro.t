#!/usr/bin/env perl
# Coro, before, during and after a tracer. The command line loads Devel::Tracetap, before Coro or after it.
use v5.26;
use warnings;

use List::Util qw(first);
use Test::More;

require Coro;
require Coro::Channel;
require Coro::Semaphore;

sub leaf   { return 1 }
sub pause  { return Coro::cede() }
sub middle { leaf(); pause(); return leaf() }
sub stuck  { return Coro::schedule() }
sub around { return stuck() }

sub spawn { my ($code) = @_; my $coroutine = Coro->new($code); $coroutine->ready; return $coroutine }

sub together {
    my ( $count, $code ) = @_;
    $_->join for map { spawn($code) } 1 .. $count;
    return;
}

# What a tracer counts while the code runs, by its keys.
sub counted {
    my ( $pipeline, $code ) = @_;
    my $tracer = Devel::Tracetap::attach($pipeline);
    $code->();
    my $summary = $tracer->detach;
    is_deeply [ @{$summary}{qw(dropped errors warnings)} ], [ 0, 0, [] ];
    my $key = sub { my ($by) = @_; join '|', map { $by->{$_} // 'undef' } sort keys %{$by} };
    return { map { $key->( $_->{key} ) => $_->{count} } @{ $summary->{rows} } };
}

sub both { my ( $sub, $count ) = @_; return map { ( "perl:$sub:sub-$_" => $count ) } qw(entry return) }

subtest 'coroutines that began before a tracer are counted, and go on after it' => sub {
    my $channel = Coro::Channel->new;
    my @workers = map { spawn( sub { leaf() while $channel->get; 'done' } ) } 1 .. 3;
    Coro::cede();
    my $late;
    for ( 1 .. 2 ) {
        my $work = sub {
            $channel->put(1) for 1 .. 30;
            Coro::cede() while $channel->size;
            $late = eval 'sub { Coro::cede(); 7 }';    ## no critic (ProhibitStringyEval)
        };
        is_deeply counted( 'perl:main:leaf: | counter', $work ), { both( 'main:leaf', 30 ) };
        is $late->(), 7, 'a switch that was compiled under the tracer runs without it';
    }
    $channel->shutdown;
    is_deeply [ map { $_->join } @workers ], [ ('done') x 3 ];
};

subtest 'each coroutine is a task, with its own calls and stack' => sub {
    my $work  = sub { together( 3, sub { middle() for 1 .. 5 } ); middle() };
    my $tasks = counted( 'perl:main:leaf:sub-entry | counter by=task', $work );
    is delete $tasks->{$$}, 2;
    is_deeply [ map { /\Acoro-\d+\z/xms && $tasks->{$_} } keys %{$tasks} ], [ 10, 10, 10 ];
    my $script = 'perl:main:middle:sub-entry { self->t = stringof(task) } perl:main:middle:sub-return /self->t == stringof(task)/ { pass() }';
    is_deeply counted( qq{| script text="$script" | counter}, $work ), { 'perl:main:middle:sub-return' => 16 };
    is_deeply counted( 'perl:main:pause:sub-return | counter by=caller', $work ), { 'main::middle' => 16 };
    my ($stack) = keys %{ counted( 'perl:main:middle:sub-entry | counter by=stack', sub { together( 1, \&middle ) } ) };
    like $stack, qr/\Amain::middle[ ][^\n]+\nCoro::_coro_run[ ][^\n]+\z/xms;
};

subtest 'a switch is one call, which returns in its own coroutine' => sub {
    my $semaphore = Coro::Semaphore->new(1);
    my $work      = sub { together( 4, sub { for ( 1 .. 5 ) { $semaphore->down; Coro::cede(); $semaphore->up } } ) };
    is_deeply counted( 'perl:Coro:cede:, perl:Coro.Semaphore:down:, perl:Coro:_coro_run:sub-entry | counter by=probe', $work ),
      { both( 'Coro:cede', 20 ), both( 'Coro.Semaphore:down', 20 ), 'perl:Coro:_coro_run:sub-entry' => 4 };
    is_deeply counted( 'perl:Coro:join:sub-return | counter by=args.value', sub { my @got = map { spawn( sub { pause(); ( 4, 5 ) } )->join } 1, 2 } ),
      { '[4, 5]' => 2 };
};

subtest 'the calls of a coroutine that is cancelled, or is thrown an error, all end' => sub {
    my $cancel = sub { my $victim = spawn( \&around ); Coro::cede(); $victim->cancel };
    my $throw  = sub { my $victim = spawn( sub { eval { around() } or 1 } ); Coro::cede(); $victim->throw("no\n"); $victim->ready; $victim->join };
    for my $end ( $cancel, $throw ) {
        is_deeply counted( 'perl:main:around:sub-return, perl:main:stuck:sub-return | counter by=args.line,args.sub', $end ),
          { '16|stuck' => 1, '17|around' => 1 };
        is_deeply counted( 'perl:main:stuck:sub-return | counter by=caller', $end ), { 'main::around' => 1 };
    }
};

subtest 'calls from C are seen in a coroutine' => sub {
    no warnings 'once';    ## no critic (ProhibitNoWarnings)
    local *Native::DESTROY = \&List::Util::min;
    my $work = sub { together( 2, sub { first { middle(); 0 } 1 .. 3; bless [], 'Native'; return } ) };
    is_deeply counted( 'perl:main:leaf:, perl:List.Util:min: | counter', $work ), { both( 'main:leaf', 12 ), both( 'List.Util:min', 2 ) };
};

subtest 'coroutines still share C stacks' => sub {
    my $stacks;
    my $crowd = sub { together( 2000, sub { middle(); $stacks = Coro::State::cctx_count() if !$stacks } ) };
    for my $run ( sub { counted( 'perl:::sub-*, perl:::op-entry | counter by=probe', $crowd ) }, $crowd ) {
        $stacks = 0;
        $run->();
        cmp_ok $stacks, '<', 10;
    }
};

subtest "Coro's own tracing is left to it, and a tracer says what it cannot see" => sub {
    my $tracer = Devel::Tracetap::attach('perl:main:leaf:sub-entry | counter');
    my $lines  = 0;
    my $traced = spawn( sub { Coro::cede_notself(); 'done' } );
    $traced->{_trace_line_cb} = sub { $lines++ };
    $traced->trace( Coro::State::CC_TRACE() | Coro::State::CC_TRACE_LINE() );
    is $traced->join, 'done';
    ok $lines;
    like $tracer->detach->{warnings}[0], qr/not[ ]seen.*Coro::State::trace/xms;
};

done_testing;
