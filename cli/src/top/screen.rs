//! The terminal, taken over for as long as `top` runs.

use super::page::LineStyle;
use super::page::Page;
use crossterm::cursor;
use crossterm::event;
use crossterm::event::Event;
use crossterm::event::KeyCode;
use crossterm::execute;
use crossterm::queue;
use crossterm::style::Attribute;
use crossterm::style::Print;
use crossterm::style::SetAttribute;
use crossterm::terminal;
use crossterm::terminal::EnterAlternateScreen;
use crossterm::terminal::LeaveAlternateScreen;
use rustix::termios;
use rustix::termios::LocalModes;
use rustix::termios::OptionalActions;
use rustix::termios::SpecialCodeIndex;
use std::io;
use std::io::BufWriter;
use std::io::Write;
use std::time::Duration;

/// Dropping it puts the terminal back as it was.
pub struct Screen(());

impl Screen {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self(());
        // ^C stays a signal, so that it is heard while a node is being waited for.
        let mut modes = termios::tcgetattr(io::stdout())?;
        modes.local_modes |= LocalModes::ISIG;
        (modes.special_codes[SpecialCodeIndex::VSUSP], modes.special_codes[SpecialCodeIndex::VQUIT]) = (0, 0);
        termios::tcsetattr(io::stdout(), OptionalActions::Now, &modes)?;
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide, terminal::DisableLineWrap)?;
        Ok(screen)
    }

    pub fn draw(&self, page: &Page) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
        for (row, (look, line)) in (0..).zip(page.screen(width.into(), height.into())) {
            let attribute = match look {
                LineStyle::Plain => Attribute::Reset,
                LineStyle::Heading => Attribute::Underlined,
                LineStyle::Chosen => Attribute::Reverse,
                LineStyle::Warning => Attribute::Bold,
                LineStyle::Cursor => Attribute::Reverse,
            };
            queue!(
                out,
                cursor::MoveTo(0, row),
                SetAttribute(attribute),
                Print(line),
                SetAttribute(Attribute::Reset)
            )?;
        }
        out.flush()
    }

    /// Acts on the keys that have been pressed. False if the user has had enough.
    pub fn handle_keys(&self, page: &mut Page) -> io::Result<bool> {
        while event::poll(Duration::ZERO)? {
            if let Event::Key(key) = event::read()? {
                match key.code {
                    KeyCode::Char('q') => return Ok(false),
                    KeyCode::Tab => page.choose(1),
                    KeyCode::Down => page.move_cursor(1),
                    KeyCode::Up => page.move_cursor(-1),
                    KeyCode::Enter => page.toggle(),
                    KeyCode::Esc => page.opened = None,
                    KeyCode::BackTab => page.choose(-1),
                    KeyCode::Right | KeyCode::Char('>') => page.sort_beside(1),
                    KeyCode::Left | KeyCode::Char('<') => page.sort_beside(-1),
                    KeyCode::Char('r') => page.orders[page.chosen].is_reversed ^= true,
                    KeyCode::Char(' ') => page.is_paused ^= true,
                    _ => {}
                }
            }
            self.draw(page)?;
        }
        Ok(true)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs no putting back.
        let _ = execute!(io::stdout(), terminal::EnableLineWrap, cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
