// Command service keeps a stock of tea, and serves it to Amends as two capabilities.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"example.com/amends/client"
)

type order struct {
	Count int `json:"count"`
}

type level struct {
	Left int `json:"left"`
}

// A stock remembers its answer to each key, so that a repeated call changes nothing.
// A real service would store both in one transaction of its database.
type stock struct {
	mu       sync.Mutex
	left     int
	answered map[string]level
}

func (s *stock) add(key string, count int) (level, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, ok := s.answered[key]; ok {
		return answer, nil
	}
	if s.left+count < 0 {
		return level{}, &client.RejectedError{Message: fmt.Sprintf("only %d left", s.left)}
	}
	s.left += count
	s.answered[key] = level{s.left}
	fmt.Printf("%+d, %d left\n", count, s.left)
	return level{s.left}, nil
}

func (s *stock) reserve(_ context.Context, call client.ServiceCall[order]) (level, error) {
	return s.add(call.Key, -call.Body.Count)
}

func (s *stock) release(_ context.Context, call client.ServiceCall[order]) (level, error) {
	return s.add(call.Key, call.Body.Count)
}

func main() {
	service, err := client.NewService(cmp.Or(os.Getenv("NATS_URL"), "nats://127.0.0.1:7422"), os.Getenv("STOCK_TOKEN"), "services.stock")
	if err != nil {
		log.Fatal(err)
	}
	tea := &stock{left: 10, answered: map[string]level{}}
	if err := errors.Join(client.Handle(service, "reserve", tea.reserve), client.Handle(service, "release", tea.release)); err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	fmt.Println("ready, 10 left")
	<-stop

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := service.Close(ctx); err != nil {
		log.Print(err)
	}
}
