#!/usr/bin/env perl
# Passes values of every kind through the sub `take`, and prints what it can tell of them afterwards.
# Usage: values.pl SEED ROUNDS
## no critic (RequireArgUnpacking, ProhibitMultiplePackages, ProhibitStringyEval, ProhibitNoWarnings, ProhibitFormats)
use v5.26;
use warnings;
no warnings qw(recursion surrogate non_unicode);

use B            ();
use Config;
use Hash::Util   qw(lock_keys);
use Hash::Util::FieldHash qw(fieldhash);
use Scalar::Util qw(dualvar reftype weaken);
use Sub::Util    qw(set_subname);

my ( $seed, $rounds ) = @ARGV;
srand $seed;

# Nothing but a tracer would call any of these.
my $traps = 0;

package Trap {
    use overload map { $_ => \&sprung } qw("" 0+ bool @{} %{} ${} &{} *{} nomethod);
    sub sprung { return $traps++ }
    sub make   { return bless \my $nothing }    ## no critic (ProhibitOneArgBless)
    no strict 'refs';                           ## no critic (ProhibitNoStrict)
    *{"Trap::$_"} = \&make   for qw(TIESCALAR TIEARRAY TIEHASH TIEHANDLE);
    *{"Trap::$_"} = \&sprung for qw(FETCH FETCHSIZE EXISTS FIRSTKEY NEXTKEY SCALAR FILENO);
}

format REPORT =
.

sub pick { return $_[ rand @_ ] }
sub take { return $_[0] }

sub nest {
    my ( $depth, $wrap ) = @_;
    my $value = 1e-310;
    $value = $wrap->($value) for 1 .. $depth;
    return $value;
}

# A hash with four million buckets.
sub roomy {
    my @keys = @_;
    my %hash = ();
    keys %hash = 2**22;
    @hash{@keys} = @keys;
    return \%hash;
}

my $long = 'é' x 4_000_000;
my @huge = (
    \$long,
    \( "\x{263a}" x 4_000_000 ),
    \( "\xff" x 8_000_000 ),
    { $long => 1 },
    bless( [], $long ),
    set_subname( $long, sub { $long } ),
    [ 1 .. 200_000 ],
    { map { $_ => 1 } 1 .. 50_000 },
    do { my @sparse; $sparse[2_000_000] = 1; \@sparse },
    roomy(),
    roomy( 1 .. 3 ),
    [ ( roomy('one') ) x 1000 ],
    do { my %locked = map { $_ => 1 } 1 .. 50_000; lock_keys(%locked); delete @locked{ 2 .. 50_000 }; \%locked },
    nest( 50_000, sub { [ $_[0] ] } ),
    nest( 50_000, sub { +{ next => $_[0] } } ),
    nest( 60,     sub { [ $_[0], { again => $_[0] } ] } ),
    nest( 9,      sub { +{ key => $_[0] } } ),
);

my $object = eval 'use feature "class"; no warnings; class Point { field $x = [1]; } Point->new';

# Each makes a reference to a scalar, so that the scalar itself is passed, with any magic that it has.
my @leaves = (
    sub { \pick( undef, 0, -1, ~0, -2**63, 2.5, 9**9**9, -sin 9**9**9, 1e-310, !0, !1 ) },
    sub { \pick( q{}, 'tea', "\0\e\n", "\xe9", "\x{d800}\x{110000}", '12', v1.2.3, dualvar( 1, 'one' ) ) },
    sub { my $text = "\xe2\x98"; Encode::_utf8_on($text); \$text },
    sub { \pick( *STDOUT, \*STDOUT, *STDOUT{IO}, *REPORT{FORMAT}, \%main::, \%ENV, \%SIG, \@INC, \@-, \%+, \%! ) },
    sub { \pick( qr/a(b)/xms, ${qr/c/xms}, \&take, \&missing, \&B::SVf_IOK, \&CORE::push, $object ) },
    sub { my $text = 'lvalue'; my @list; pick( \substr( $text, 1 ), \vec( $text, 0, 8 ), \pos $text, \$#list, \$1, \$! ) },
    sub { tie my $tied, 'Trap'; \$tied },
    sub { tie my @tied, 'Trap'; pick( \\@tied, \$tied[0] ) },
    sub { tie my %tied, 'Trap'; pick( \\%tied, \$tied{key} ) },
    sub { my $glob = Symbol::gensym(); tie *{$glob}, 'Trap'; \$glob },
    sub { fieldhash my %fields; $fields{ \@huge } = 1; \\%fields },
    sub { my $orphan = bless [], 'Gone'; delete $main::{'Gone::'}; \$orphan },
    sub { my $shared = 1; threads::shared::share( \$shared ); pick( \$shared, \threads::shared::shared_clone( [1] ) ) },
    sub { my $value = pick(@huge); ref $value eq 'SCALAR' ? $value : \$value },
);
require Encode;
require Symbol;
require threads if $Config{useithreads};
require threads::shared;

my @made;

# An array that has these very scalars, and no copies.
sub aliases { return \@_ }

sub generate {
    my ($depth) = @_;
    return pick(@leaves)->() if !$depth || rand() < 0.3;
    return pick(@made)       if @made && rand() < 0.15;
    my @parts = map { generate( $depth - 1 ) } 1 .. rand 5;
    my $value = pick(
        sub { aliases( map { ${$_} } grep { !B::svref_2object($_)->MAGICAL } @parts ) },
        sub { +{ map { ( pick( 'key', 1, 'é', "\xe9", "\x{263a}", q{} ) => $_ ) } @parts } },
        sub { +{ map { ( "key$_" => ${ $parts[$_] } ) } grep { !B::svref_2object( $parts[$_] )->MAGICAL } keys @parts } },
        sub { my @circle = @parts; push @circle, \@circle; \@circle },
        sub { my %circle = ( parts => \@parts ); weaken( $circle{self} = \%circle ); \%circle },
        sub { my $circle; $circle = \$circle },
        sub { sub { @parts } },
    )->();
    bless $value, pick( 'Trap', 'Plain', "\x{263a}\e" ) if rand() < 0.3;
    push @made, \$value;
    return \$value;
}

# What a careless reader would change: a scalar's flags, as by caching a string, and its count of references.
sub flags_of {
    my ($scalar) = @_;
    my $sv = B::svref_2object($scalar);
    return $sv->isa('B::SPECIAL') ? q{} : $sv->FLAGS . q{/} . $sv->REFCNT;
}

sub descend { my ( $depth, $code ) = @_; return $depth ? descend( $depth - 1, $code ) : $code->() }

# Perl's stack holds no references, so this passes on arguments that have been freed.
my @doomed;
sub use_again  { @doomed = (); my @others = ( [], {}, sub { @doomed } ); &take; return }
sub Dying::DESTROY { take( \@doomed ); return }

my %walked = map { $_ => 1 } 1 .. 100;
my $changes = 0;
for my $round ( 1 .. $rounds ) {
    my $scalar = generate(4);
    my ( $before, $key ) = ( flags_of($scalar), scalar each %walked );
    my $is_magical = B::svref_2object($scalar)->can('MAGICAL') && B::svref_2object($scalar)->MAGICAL;
    local $! = $round % 30;
    take( ${$scalar}, \%walked );
    $changes++ if $! != $round % 30 || flags_of($scalar) ne $before;
    $changes++ if defined $key && $key eq ( each %walked // q{} );
    my @results = take( $scalar, 1 );
    print {*STDOUT} $is_magical ? 'm' : substr reftype( $results[0] ), 0, 1;
}
for my $value (@huge) {
    take( ref $value eq 'SCALAR' ? ${$value} : $value, $long ) for 1 .. 5;
}
take( 1 .. 200_000 );
descend( 20_000, \&take );
@doomed = ( 'text', [1], {} );
use_again(@doomed);
@doomed = ( [1], bless( [], 'Dying' ), [2], bless( [], 'Dying' ) );
@doomed = ();
say "\n$traps traps, $changes changes";
