#!/usr/bin/env perl
# A program that traces itself.
use v5.26;
use utf8;
use warnings;

use Config;
use Digest::SHA qw(sha512);
use List::Util  qw(first sum0);
use POSIX       ();
use Sub::Util qw(set_subname);
use Test::More;
use Time::HiRes ();
use if $Config{useithreads}, 'threads';
use Devel::Tracetap shop => { sold => [ item => 'text', price => 'integer', order => 'any' ], closed => [] };

sub attach { my @arguments = @_; return Devel::Tracetap::attach(@arguments) }
sub leaf   { return 1 }
sub middle { return leaf() }
sub echo   { my @values = @_; return wantarray ? @values : $values[0] }
my $foreign = set_subname( "número", sub { 1 } );

# What a tracer counts while the code runs, by its keys.
sub counted {
    my ( $pipeline, $code, @options ) = @_;
    my $tracer = attach( $pipeline, @options );
    $code->();
    my $key = sub { my ($by) = @_; join '|', map { $by->{$_} // 'undef' } sort keys %{$by} };
    return { map { $key->( $_->{key} ) => $_->{count} } @{ $tracer->detach->{rows} } };
}

sub refusal { my ($code) = @_; return eval { $code->(); 1 } ? 'nothing' : $@ }

subtest 'attach, read and detach' => sub {
    my $tracer = attach('perl:main:leaf:sub-entry | counter');
    leaf() for 1 .. 3;
    is_deeply [ map { [ $_->{key}, $_->{count} ] } $tracer->read( reset => 1 ) ], [ [ { probe => 'perl:main:leaf:sub-entry' }, 3 ] ];
    leaf();
    is( ( $tracer->read )[0]{count}, 1, 'reset starts again' );
    my $summary = $tracer->detach;
    leaf();
    is_deeply [ @{$summary}{qw(offered dropped errors stopped warnings)} ], [ 4, 0, 0, 'detached', [] ];
    is( ( $tracer->read )[0]{count}, 1, 'nothing is counted afterwards' );
    is_deeply counted( 'perl:main:leaf:sub-entry | counter by=args.sub', sub { leaf() for 1 .. 9 }, max_events => 2 ), { leaf => 2 };
    is_deeply counted( 'perl:main:número:sub-entry | counter by=args.sub', $foreign ), { 'número' => 1 };
    my $script = attach('| script text="perl:main:echo:sub-entry { @s = sum(args.args[0]) }"');
    echo($_) for 2, 3;
    is( ( first { exists $_->{sum} } $script->read )->{sum}, 5 );
};

subtest 'totals that the loop keeps equal the events' => sub {
    my $work  = sub { middle() for 1 .. 5; threads->create( \&middle )->join; first { $_ > 2 } 1 .. 9 };
    my $early = attach('perl:main::, perl:List.Util:: | counter');
    $work->();
    my $fired = attach( 'perl:main:leaf:, perl:main:middle:, perl:List.Util:: | counter', noplan => 1 );
    my $late  = attach('perl:main:leaf:, perl:main:middle:, perl:List.Util:: | counter');
    $work->();
    my @rows = $late->read;
    is_deeply \@rows, [ $fired->read ];
    is_deeply [ map { $_->{count} } @rows ], [ 1, 1, 6, 6, 6, 6 ];
    is( ( grep { $_->{key}{probe} eq 'perl:main:leaf:sub-return' } $early->read )[0]{count}, 12 );
};

subtest 'mistakes are refused at the line that made them' => sub {
    like refusal( sub { attach('perl:::sub-entyr | counter') } ), qr/did[ ]you[ ]mean[ ]'sub-entry'.*api[.]t[ ]line/xms;
    like refusal( sub { attach( 'perl:::sub-entry | counter', duration => 'soon' ) } ), qr/duration[ ]must[ ]be/xms;
    like refusal( sub { attach( 'perl:::sub-entry | counter', aggsiez => 1 ) } ), qr/aggsize/xms;
    like refusal( sub { attach() } ),                                      qr/Usage/xms;
    like refusal( sub { Devel::Tracetap::Tracer::detach( \1 ) } ),         qr/not[ ]a[ ]tracer/xms;
    like refusal( sub { Devel::Tracetap->import('shop') } ),               qr/declare[ ]probes[ ]as.*api[.]t/xms;
    like refusal( sub { Devel::Tracetap->import( shop => { sold => [] } ) } ),            qr/other[ ]arguments[ ]at[ ]\S*.*api[.]t/xms;
    like refusal( sub { Devel::Tracetap->import( shop => { x => [ n => 'int' ] } ) } ),   qr/use[ ]integer,[ ]text[ ]or[ ]any/xms;
    like refusal( sub { Devel::Tracetap->import( perl => { x => [] } ) } ),               qr/is[ ]tracetap's/xms;
    like refusal( sub { Devel::Tracetap->import( main => { leaf => [] } ) } ),            qr/already[ ]a[ ]sub/xms;
};

subtest 'probes of its own' => sub {
    my $computed = 0;
    my $sell     = sub { shop::sold( 'tea', ++$computed . q{}, { cups => 2 } ) };
    $sell->();
    ok !$computed && !$shop::sold, 'arguments are not computed while it is off';
    is_deeply counted( 'shop:::sold | counter by=args.item,args.price,args.order', $sell ), { 'tea|{"cups" => 2}|1' => 1 };
    is_deeply counted( 'shop:::sold | counter by=args.price', sub { shop::sold( 1, $_, 1 ) for 3, '3', 3.5, 'x', undef } ), { 3 => 3, undef => 2 };
    is_deeply counted( 'shop:::sold | counter by=args.item', sub { 'milk' =~ /(.+)/xms and shop::sold( $1, 1, 1 ) } ), { milk => 1 };
    counted( 'shop:::closed | counter', sub { ok $shop::closed && !$shop::sold, 'its variable says that it is on' } );
    is_deeply counted( 'late:::comer | counter', sub { Devel::Tracetap->import( late => { comer => [] } ); late->can('comer')->() } ), { 'late:::comer' => 1 };
};

package Trap {
    use overload q{""} => sub { die "stringified\n" }, fallback => 0;
    sub TIESCALAR { return bless [] }    ## no critic (ProhibitOneArgBless)
    sub TIEHASH   { return bless [] }    ## no critic (ProhibitOneArgBless)
    sub FETCH     { die "fetched\n" }
}

subtest 'values are read without running the program' => sub {
    my $shown = sub { ( keys %{ counted( 'perl:main:leaf:sub-entry | counter by=args.args', @_ ) } )[0] };
    tie my $scalar, 'Trap';
    tie my %hash,   'Trap';
    my $circle = [];
    push @{$circle}, $circle;
    is $shown->( sub { leaf( -1, ~0, 2.5, "é☺\n\e", "\xff", undef ) } ), qq{[-1, ${\ ~0}, 2.5, "é☺\\n\\x1b", "\\xff", undef]};
    is $shown->( sub { leaf( bless( { a => [1] }, 'Trap' ), \&leaf, *STDOUT, $scalar ) } ), '[Trap={"a" => [1]}, \&main::leaf, *main::STDOUT, <magical>]';
    like $shown->( sub { leaf( \%hash, \1, qr/x/xms ) } ), qr/\A\[HASH\(0x\w+\),[ ]SCALAR\(0x\w+\),[ ]Regexp=REGEXP/xms;
    like $shown->( sub { leaf($circle) } ),          qr/\A\[+[.]{3}\]+[#]too-large\z/xms;
    like $shown->( sub { leaf( 1 .. 1_000_000 ) } ), qr/\A\[1,[ ]2,.{900,1020}[.]{3}[#]too-large\z/xms;
    my %big = map { $_ => 1 } 1 .. 50;
    my ($one) = each %big;
    $shown->( sub { leaf( \%big ) } );
    isnt scalar each %big, $one, "a hash's iterator stays where it was";
    is_deeply counted( 'perl:main:echo:sub-return | counter by=args.value', sub { my @list = echo( 1, 2 ); my $only = echo(3); echo(4); return } ),
      { '[1, 2]' => 1, 3 => 1, undef => 1 };
};

subtest 'caller and stack' => sub {
    is_deeply counted( 'perl:main:leaf:sub-entry | counter by=caller', \&middle ), { 'main::middle' => 1 };
    my $line = __LINE__ + 1;
    my ($stack) = keys %{ counted( 'perl:main:leaf: | counter by=stack', sub { middle() } ) };
    like $stack, qr/\Amain::leaf[ ]\(api[.]t:18\)\nmain::middle[ ]\(api[.]t:19\)\nmain::__ANON__[ ]\(api[.]t:$line\)\n.*\nmain[ ]\(api[.]t:\d+\)\z/xms;
    my $deep;
    $deep = sub { my ($n) = @_; no warnings 'recursion'; $n ? $deep->( $n - 1 ) : leaf() };    ## no critic (ProhibitNoWarnings)
    like( ( keys %{ counted( 'perl:main:leaf:sub-entry | counter by=stack', sub { $deep->(500) } ) } )[0], qr/\)\n[.]{3}\z/xms );
};

sub burn {
    my ( $seconds, $work ) = @_;
    my $clock = Time::HiRes::CLOCK_THREAD_CPUTIME_ID();
    my $end   = Time::HiRes::clock_gettime($clock) + $seconds;
    $work->() while Time::HiRes::clock_gettime($clock) < $end;
    return;
}
sub spin   { return burn( 0.3, \&leaf ) }
sub digest { my $text = 'x' x 40_000_000; return sha512($text) }
sub nap    { return Time::HiRes::sleep(0.2) }

subtest 'a profile follows CPU time' => sub {
    my $samples = counted( 'profile-997 | counter by=stack', sub { spin(); nap(); digest() } );
    my $within  = sub { my ($name) = @_; sum0 map { $samples->{$_} } grep { /^\Q$name\E\b/xms } keys %{$samples} };
    cmp_ok abs( $within->('main::spin') - 300 ), '<', 100;
    cmp_ok $within->('Digest::SHA::sha512'), '>', 10, 'an XS sub has its own time';
    cmp_ok $within->('main::nap'),           '<', 50, 'sleep has none';
};

subtest 'the program is as it was' => sub {
    counted(
        'perl:::sub-*, perl:::op-entry, perl:::load* | counter by=stack',
        sub {
            local ( $!, $@, $_ ) = ( POSIX::EDOM(), 'error', 'topic' );
            middle();
            is_deeply [ $! + 0, $@, $_ ], [ POSIX::EDOM(), 'error', 'topic' ];
        }
    );
    my $own = counted( 'perl:::sub-entry | counter', sub { attach('shop::: | counter')->detach; Devel::Tracetap->import; shop::closed() } );
    is_deeply [ grep { /Tracetap|shop/xms } keys %{$own} ], [], "tracetap's own subs do not show";
};

subtest 'threads' => sub {
    my $tracer = attach('perl:main:leaf: | counter by=task');
    my @tasks  = map { threads->create( sub { my ($n) = @_; leaf() for 1 .. $n; refusal( sub { $tracer->read } ) }, $_ ) } 1000, 2000;
    leaf();
    like $_->join, qr/belongs[ ]to[ ]the[ ]thread/xms for @tasks;
    is_deeply [ sort { $a <=> $b } map { $_->{count} } $tracer->read ], [ 2, 2000, 4000 ];
};

subtest 'a tied %INC' => sub {
    require Tie::Hash;
    my $require = sub {
        local %INC = ();
        tie %INC, 'Tie::StdHash';
        refusal( sub { require strict } );
    };
    is_deeply counted( 'perl:::loading-file, perl:Tie.StdHash:EXISTS:sub-entry | counter', $require ), { 'perl:::loading-file' => 1 }, 'is not asked';
};

subtest 'fork' => sub {
    my $tracer = attach('perl:main:leaf:sub-entry | counter');
    my $child  = fork // die "cannot fork: $!\n";
    if ( !$child ) {
        my $is_refused = refusal( sub { $tracer->read } ) =~ /belongs[ ]to[ ]the[ ]process/xms;
        undef $tracer;
        my ($count) = values %{ counted( 'perl:main:leaf:sub-entry | counter', sub { leaf() for 1 .. 7 } ) };
        POSIX::_exit( $is_refused ? $count : 0 );
    }
    waitpid $child, 0;
    is $? >> 8, 7, 'the child can trace itself';
    leaf();
    is( ( $tracer->read )[0]{count}, 1, "and is not in its parent's count" );
};

subtest 'a daemon that closes every descriptor' => sub {
    my $child = fork // die "cannot fork: $!\n";
    if ( !$child ) {
        my $count;
        for my $backends ( 'counter', 'sampler probability=1 | counter' ) {
            POSIX::close($_) for 3 .. 255;
            ($count) = eval { values %{ counted( "perl:main:leaf:sub-entry | $backends", sub { leaf() for 1 .. 10 } ) } };
        }
        POSIX::_exit( $count // 0 );
    }
    waitpid $child, 0;
    is $? >> 8, 10, 'gets the backend that it names';
};

done_testing;
